"""Fits y = 3x by stochastic gradient descent. It knows neither replab nor Hydra."""

import argparse
import random

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

random.seed(args.seed)
weight = 0.0
for step in range(1, 101):
    x = random.gauss(0, 1)
    y = 3 * x + random.gauss(0, 1)
    weight -= args.lr * 2 * (weight * x - y) * x
    print(f"step {step} loss {1 + (weight - 3) ** 2:.6f}")
