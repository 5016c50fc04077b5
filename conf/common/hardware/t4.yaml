# An NVIDIA T4, as the Chebyshev spec names. It has no native bf16.
name: t4
device: cuda
