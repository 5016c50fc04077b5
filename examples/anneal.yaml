seed: 0
heat: 5.0
steps: 2000
answer_file: ${hydra:runtime.output_dir}/answer.txt
