"""Explicit SIMD for numba kernels, whose short inner loops LLVM does not vectorise by itself."""
