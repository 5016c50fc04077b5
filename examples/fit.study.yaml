command: python fit.py --lr {lr} --seed {seed}
config:
  lr: 0.01
read: 'step (?P<step>\d+) loss (?P<loss>\S+)'
