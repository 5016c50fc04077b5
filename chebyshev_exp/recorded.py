"""Loads a recorded policy."""

import json
from os import PathLike
from pathlib import Path

from chebyshev_exp.methods import select
from chebyshev_exp.outputs import POLICY
from chebyshev_exp.perceptron import Perceptron
from chebyshev_exp.polynomial import Polynomial
from replab.packaged import Evidence, Status, StudyFolder, require


def load_policy(
    source: str | PathLike[str] = "outputs",
    *,
    method: str = "ch_ars",
    env: str = "mountaincar",
    seed: int | None = None,
    attempt_id: str | None = None,
    study: str = "chebyshev",
) -> Polynomial | Perceptron:
    """A plain NumPy function from observation to action.

    `source` is a `policy.json` or an output folder. In a folder, `attempt_id` names any attempt. Otherwise it is the
    given seed of the method, or the seed that the selection rule picks from those that have run. Protocol runs come
    before exploratory ones, and of several settings the first launched counts.
    """
    path = Path(source).expanduser()
    if path.is_file():
        return _parsed(path.read_bytes())
    evidence = Evidence(StudyFolder(path, study))
    found = [a for a in evidence.attempts if a.status is Status.SUCCEEDED and POLICY in a.files]
    if attempt_id:
        found = [attempt for attempt in found if attempt.id == attempt_id]
    else:
        found = [a for a in found if (a.unit.cell.labels["method"], a.unit.cell.labels["env"]) == (method, env)]
        found = [a for a in found if seed in (None, a.unit.seed) and evidence.counted(a.unit) is a]
        found = [attempt for attempt in found if not attempt.unit.exploratory] or found
    wanted = f"attempt_id={attempt_id}" if attempt_id else f"method={method} env={env} seed={seed}"
    require(found, f"{path} holds no trained policy with {wanted}")
    return _parsed(select(a for a in found if a.unit.cell.id == found[0].unit.cell.id).read(POLICY))


def _parsed(text: bytes) -> Polynomial | Perceptron:
    return Polynomial.from_json(text) if "degree" in json.loads(text) else Perceptron.from_json(text)
