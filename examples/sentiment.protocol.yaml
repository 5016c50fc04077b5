question: Does a small model judge reviews better when it is asked a question?
seeds: range(100,103)
arms:
  bare: {prompt: bare}
  question: {prompt: question}
claims:
  - {name: asking_helps, test: paired_t, metric: correct, treated: question, control: bare, better: higher, alpha: 0.05}
