question: Does the larger rate have the lower loss over the whole run?
seeds: range(100,106)
arms:
  small: {lr: 0.01}
  large: {lr: 0.05}
claims:
  - {name: large_is_quicker, test: paired_t, metric: mean(loss), treated: large, control: small, better: lower, alpha: 0.05}
