"""What it costs to bundle 360 MB of units' files, beside `python -m zipfile`. Run it from the repository's root."""

from benchmarks.measure import cost_of, scratch_lab

#: Each of four units writes 90 MB.
FILES = {
    "weights": """
        import numpy as np
        np.save(run.folder / "large.npy", np.random.default_rng(run.seed).standard_normal(22_500_000, np.float32))
        return 1
    """,
    "a log": """
        import random
        lines = "".join(f"step {n} train/loss {random.random():.6f} in {os.getcwd()[-4:]}\\n" for n in range(100_000))
        with open(run.folder / "large.txt", "w") as log:
            while log.tell() < 90e6:
                log.write(lines[: 90_000_000 - log.tell()])
        return 1
    """,
}
COMMANDS = {
    "replab bundle": ["replab", "bundle", "--out", "b.zip"],
    "with the files": ["replab", "bundle", "--out", "b.zip", "--with-files", "large.*"],
    "replab verify": ["replab", "verify", "--bundle", "b.zip"],
    "python -m zipfile": ["zipfile", "-c", "plain.zip", "outputs"],
}


def main() -> None:
    for kind, body in FILES.items():
        with scratch_lab() as lab:
            lab.study(body, options="seeds=range(4)")()
            for name, command in COMMANDS.items():
                print(f"{kind:8} {name:18} {cost_of(lab, *command)}", flush=True)


if __name__ == "__main__":
    main()
