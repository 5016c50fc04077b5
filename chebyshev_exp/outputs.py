"""The files that a unit writes."""

from chebyshev_exp.methods import TRAINED
from chebyshev_exp.tasks import MOUNTAIN_CAR, PENDULUM, Task
from replab.packaged import Config

EPISODES = "episodes.csv"
OUTCOME_COLUMNS = ("episode_return", "episode_length", "terminal_velocity", "terminated")
#: `episode_set` is `grid`, or `selection` for the random starts that REINFORCE is selected by.
EPISODE_COLUMNS = ("episode_set", "episode", "start_position", "start_velocity", *OUTCOME_COLUMNS)
#: On Pendulum, in place of the `grid` rows: their `OUTCOME_COLUMNS`, in the order of `Task.grid()`.
GRID_OUTCOMES = "grid_outcomes.csv.bz2"
POLICY = "policy.json"
#: The action at each of `Task.field_states()`.
ACTION_FIELD = "action_field.npy"
#: Position, velocity and action at every step of every grid episode, one episode after the other.
TRAJECTORIES = "trajectories.npy"
AUDIT = "audit.csv"
AUDIT_COLUMNS = (
    *("episode", "start_position", "best_return", "analytic_return", "searched_return", "searched_c1"),
    *(f"phase{phase}_{name}" for phase in (1, 2) for name in ("steps", "c", "r2", "r2_with_position")),
)


def expected(task: Task, config: Config) -> dict[str, int | None]:
    method, starts = config["algo"]["name"], task.grid_size(config["env"]["starts"])
    files: dict[str, int | None] = {GRID_OUTCOMES: starts} if task == PENDULUM else {}
    if rows := (0 if files else starts) + config["algo"].get("selection_episodes", 0):
        files[EPISODES] = rows
    if method in TRAINED:
        files[POLICY] = None
    elif task == MOUNTAIN_CAR:
        files[TRAJECTORIES] = None
    if method == "least_effort":
        files[AUDIT] = starts
    elif task.built_in:
        files[ACTION_FIELD] = None
    return files
