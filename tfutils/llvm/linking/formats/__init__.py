"""Object files and linked files of each format, in one form, from what `llvm-readobj` prints."""
