# Any NVIDIA GPU. Dyck-1 uses bf16 where the GPU has it natively.
name: cuda
device: cuda
