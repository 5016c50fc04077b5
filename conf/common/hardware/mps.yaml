# Apple silicon in bf16, as the Dyck-1 protocol names. Needs macOS 14.
name: mps
device: mps
