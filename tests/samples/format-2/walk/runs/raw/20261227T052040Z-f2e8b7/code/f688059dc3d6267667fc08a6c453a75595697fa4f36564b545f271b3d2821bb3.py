from dataclasses import dataclass

import replab


@dataclass
class Config:
    stride: int = 1


@replab.study(Config, seeds=range(3))
def walk(config: Config, run: replab.Run) -> dict[str, float]:
    for step in range(int(run.checkpoint or 0) + 1, 4):
        run.log(step, distance=step * config.stride)
        run.save_checkpoint(str(step).encode())
        if (run.seed, step) == (11, 1):
            raise RuntimeError("stumbled")
    return {"distance": 3 * run.seed * config.stride}


if __name__ == "__main__":
    walk()
