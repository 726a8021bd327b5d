"""Machine code: compiling LLVM IR, loading the result, and keeping it between runs."""
