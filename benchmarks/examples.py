"""What `replab compare` costs over 10 seeds, two groups and many examples, from a study and from a CSV file."""

import numpy as np
import pandas as pd

from benchmarks.measure import cost_of, scratch_lab

BODY = """
import random
rng = random.Random(f"{config.gain} {run.seed}")
run.log_examples(example=range(config.size), correct=[rng.random() < 0.7 for _ in range(config.size)])
"""


def main() -> None:
    for size in (30_000, 50_000):
        with scratch_lab() as lab:
            lab.study(BODY, f"gain: int = 0\nsize: int = {size}")("gain=0,1", "seed=range(10)")
            rows = pd.MultiIndex.from_product([["a", "b"], range(10), range(size)], names=["arm", "seed", "item"])
            correct = np.random.default_rng(0).integers(0, 2, len(rows))
            pd.DataFrame({"correct": correct}, rows).to_csv(lab.path / "rows.csv")
            table = "--csv rows.csv --metric correct --by arm --example item"
            for source, words in {"a study": "", "a CSV file": table}.items():
                print(f"{size:,} examples from {source}: {cost_of(lab, 'replab', 'compare', *words.split())}")


if __name__ == "__main__":
    main()
