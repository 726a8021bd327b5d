"""The training log of LLVM 16 and later, which interactive mode sends too."""
