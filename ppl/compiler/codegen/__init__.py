"""A scheduled program as LLVM IR."""
