"""The portable vector type: the only code that knows instruction sets.

A kernel is a Python function over `Vec` values. Running it once *traces* it: each operation
emits LLVM IR for the target, and a Python loop unrolls. The result, a `Routine`, is a function
that Numba-compiled code can call. docs/kernels.md shows how to write one.
"""
