"""The Chebyshev policies study."""
