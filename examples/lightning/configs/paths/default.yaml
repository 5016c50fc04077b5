output: ${hydra:runtime.output_dir}
checkpoints: ${paths.output}/checkpoints
