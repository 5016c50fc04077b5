question: Do more sails help?
seeds: range(10,13)
arms: {one: {sails: 1}, three: {sails: 3}}
claims:
  - {name: further, test: paired_t, metric: mean(distance), treated: three, control: one, better: higher, alpha: 0.05}
  - {name: wins, test: paired_t, metric: won, treated: three, control: one, better: higher, alpha: 0.05}
