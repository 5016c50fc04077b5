"""The figures of the Chebyshev report."""
