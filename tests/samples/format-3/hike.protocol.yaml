question: Do longer strides go further?
seeds: range(10,13)
arms: {short: {stride: 1}, long: {stride: 2}}
claims:
  - {name: further, test: paired_t, metric: distance, treated: long, control: short, better: higher, alpha: 0.05}
