"""What it costs to watch a unit, and to tie results to 100,000 files. Run it from the repository's root."""

import argparse
import resource
import statistics
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import scratch_lab, timed_command
from lab import Lab

READ_ALL = """
started = time.process_time()
size = 0
for folder, _, names in os.walk("images") if config.reads else ():
    for name in names:
        with open(f"{folder}/{name}", "rb") as file:
            size += len(file.read())
return {"size": size, "seconds": time.process_time() - started}
"""
LOOKS = """
names = [f"looked-at/{number}" for number in range(1000)]
started = time.perf_counter()
for name in names * 50:
    os.close(os.open(name, os.O_RDONLY))
return {"seconds": (time.perf_counter() - started) / 50_000}
"""
TRAINING = """
import lightning, numpy, torch
from PIL import Image

class Pictures(torch.utils.data.Dataset):
    paths = sorted(pathlib.Path("pictures").iterdir())
    __len__ = lambda self: len(self.paths)
    __getitem__ = lambda self, index: torch.from_numpy(numpy.array(Image.open(self.paths[index]).resize((32, 32))))

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 1, 3))

    training_step = lambda self, batch: self.layers(batch.permute(0, 3, 1, 2) / 255).square().mean()
    configure_optimizers = lambda self: torch.optim.SGD(self.parameters(), 0.01)

quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
started = time.perf_counter()
lightning.Trainer(max_epochs=2, **quiet).fit(Model(), torch.utils.data.DataLoader(Pictures(), 50))
return {"seconds": time.perf_counter() - started}
"""
PLAIN = "import mine\nprint(mine.mine(None, None)['seconds'])"


def make_data(folder: Path, files: int, size: int) -> None:
    """The files are sparse and are read from memory, so the share of replab's own work is as large as it can be."""
    for index in range(files):
        if index < 1000:
            (folder / str(index)).mkdir(parents=True)
        with (folder / str(index % 1000) / f"{index}.png").open("wb") as file:
            file.truncate(size)
    time.sleep(2)  # A file that has only just changed is always read again.


def launch(lab: Lab, *overrides: str) -> tuple[float, float]:
    """Its seconds by the clock, and those of the CPU."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, _ = timed_command(lab, "mine.py", "-m", "mlflow=false", *overrides)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def beside_plain_python(lab: Lab, body: str, turns: int) -> tuple[float, float]:
    """The median of the seconds that the body measures: in plain Python, and in a unit."""
    lab.env["OMP_NUM_THREADS"] = "1"
    lab.write("plain.py", PLAIN)
    sweep, plain = lab.study(body), []
    for seed in range(turns):
        plain.append(float(lab.run("plain.py").splitlines()[-1]))
        sweep(f"seed={seed}")
    return statistics.median(plain), statistics.median(a.metrics["seconds"] for a in lab.evidence("mine").attempts)


def watching(turns: int) -> None:
    with scratch_lab() as lab:
        for number in range(1000):
            lab.write(f"looked-at/{number}", "")
        plain, watched = beside_plain_python(lab, LOOKS, turns)
        print(f"a call that names a path: {1e6 * (watched - plain):.0f} µs more; the target is under 50")
    with scratch_lab() as lab:
        (lab.path / "pictures").mkdir()
        rng = np.random.default_rng(0)
        for number in range(5000):
            coarse = Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8))
            coarse.resize((256, 256)).save(lab.path / f"pictures/{number}.jpg")
        plain, watched = beside_plain_python(lab, TRAINING, turns)
        print(f"Lightning on 5,000 JPEG files: {watched:.1f} s against {plain:.1f} s ({watched / plain - 1:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--bytes", type=int, default=100_000, help="of each file")
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    watching(args.turns)
    with scratch_lab() as lab:
        lab.env["XDG_CACHE_HOME"] = str(lab.path / "cache")
        make_data(lab.path / "images", args.files, args.bytes)
        lab.study(READ_ALL, "reads: bool = True", "varying=['seconds']")
        rows = {
            "a first unit that reads nothing": launch(lab, "reads=false", "seed=0", "output_dir=without"),
            "a first unit that reads all, and the first hashing": launch(lab, "seed=0"),
            "a further unit that reads all": launch(lab, "seed=1"),
            "a further unit that reads nothing": launch(lab, "reads=false", "seed=1", "output_dir=without"),
            "nothing to run, without data": min(
                launch(lab, "reads=false", "seed=0", "output_dir=without") for _ in "123"
            ),
            "nothing to run, with the data": min(launch(lab, "seed=0,1") for _ in "123"),
        }
        for name, (seconds, cpu) in rows.items():
            print(f"launch with {name}: {seconds:.2f} s ({cpu:.2f} s of CPU)")
        lab.write("plain.py", PLAIN.replace("(None,", "(mine.Config(),"))
        print(f"reading all in plain Python: {float(lab.run('plain.py')):.2f} s of CPU")


if __name__ == "__main__":
    main()
