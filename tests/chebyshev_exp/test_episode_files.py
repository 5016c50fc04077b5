import io
from types import SimpleNamespace

import numpy as np
import pandas as pd

from chebyshev_exp import outputs
from chebyshev_exp.episode_files import episode_lines, grid_column, write_episodes
from chebyshev_exp.episodes import Episodes
from chebyshev_exp.tasks import PENDULUM
from lab import REPOSITORY
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.run import Run
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.local import outcome as judge


def episodes_of(rows):
    return Episodes(*(rows[column].to_numpy() for column in outputs.OUTCOME_COLUMNS))


def stored(folder, cell):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return SimpleNamespace(files=files, read=files.get, unit=SimpleNamespace(cell=cell))


def test_format_1_episodes_come_back_byte_for_byte(tmp_path):
    evidence = Evidence(StudyFolder(REPOSITORY / "tests/samples/format-1", "chebyshev"))
    old = next(a for a in evidence.attempts if a.unit.cell.labels["env"] == "pendulum")
    text = old.read(outputs.EPISODES)
    rows = pd.read_csv(io.BytesIO(text))
    played = {"grid": (PENDULUM.grid(5), episodes_of(rows))}
    write_episodes(Run({}, 0, tmp_path), PENDULUM, played)
    assert episode_lines(stored(tmp_path, old.unit.cell)) == episode_lines(old) == text.partition(b"\n")[2]
    alone = pd.read_csv(tmp_path / outputs.GRID_OUTCOMES)
    assert alone.equals(rows[list(outputs.OUTCOME_COLUMNS)])

    selection = Episodes(np.array([-1e-9]), np.array([200]), np.float32([2e-5]), np.array([False]))
    write_episodes(Run({}, 0, tmp_path), PENDULUM, played | {"selection": (np.array([[1.0, 0.5]]), selection)})
    new = stored(tmp_path, old.unit.cell)
    assert episode_lines(new) == episode_lines(old) + b"selection,0,1.0,0.5,-0.0,200,2e-05,false\n"
    for column in ("start_position", "episode_return"):
        np.testing.assert_array_equal(grid_column(new, column), rows[column])

    assert judge._data_rows(tmp_path / outputs.GRID_OUTCOMES) == 25
    assert outputs.expected(PENDULUM, old.unit.config)[outputs.GRID_OUTCOMES] == 25
