question: Does a hidden layer help to tell the centre of a square from its rim?
seeds: range(100,103)
arms:
  linear: {model: linear}
  network: {model: network}
claims:
  - {name: hidden_layer_helps, test: paired_t, metric: val/accuracy, treated: network, control: linear, better: higher, alpha: 0.05}
