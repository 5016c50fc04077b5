# Any CPU, in float32.
name: cpu
device: cpu
