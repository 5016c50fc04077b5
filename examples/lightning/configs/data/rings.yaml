_target_: src.data.Rings
size: 256
batch_size: 32
