"""A one-file study with a helper module, a package that it names in text alone, and a data file."""

SCRIPT = """
import os
import pkgutil
import time
from dataclasses import dataclass
from pathlib import Path

import legs
import replab


@dataclass
class Config:
    note: str = ""
    cache: str = "cache"
    stumble: int = -1


@replab.study(Config, ignore=["note", "cache", "stumble"], not_inputs=["hang-*"], seconds=1)
def walk(config, run):
    if run.checkpoint is None:
        run.log(1, distance=0)
        run.save_checkpoint(str(run.seed).encode())
        assert run.seed != config.stumble
    while Path(f"hang-{run.seed}").exists():
        Path(f"hanging-{run.seed}").write_text(str(os.getpid()))
        time.sleep(0.05)
    distance = int(run.checkpoint or run.seed) + legs.LENGTH * pkgutil.resolve_name("terrain.hill:slope")()
    run.log(2, distance=distance)
    return {"distance": distance, "resumed": bool(run.checkpoint), "note": config.note, "cache": config.cache}


if __name__ == "__main__":
    walk()
"""
HILL = """
from pathlib import Path


def slope():
    return int(Path(__file__).with_name("slope.txt").read_text())
"""
FILES = {"walk.py", "legs.py", "terrain/__init__.py", "terrain/hill.py"}
#: Two studies, of which the second builds on a file of the first. Without a launch, it can also be typed at a prompt.
CHAIN = """
from dataclasses import dataclass

import replab

OFFSET = 100


@dataclass
class Config:
    gain: int = 1


@replab.study(Config, seconds=1)
def first(config, run):
    (run.folder / "weights.txt").write_text(str(OFFSET + run.seed))
    return {"half": run.seed / 2}


@replab.study(Config, seconds=1, needs=lambda config: {"base": first.unit()})
def second(config, run):
    base = run.upstream["base"]
    return {"score": config.gain * int((base.folder / "weights.txt").read_text()) + base.metrics["half"]}
"""


def write(folder, legs="LENGTH = 2.0"):
    (folder / "terrain").mkdir(exist_ok=True)
    texts = {"walk.py": SCRIPT, "legs.py": legs, "terrain/__init__.py": "", "terrain/hill.py": HILL}
    for name, text in (texts | {"terrain/slope.txt": "35", "terrain/.env": "private"}).items():
        (folder / name).write_text(text)
