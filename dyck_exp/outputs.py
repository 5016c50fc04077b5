"""The files that a unit writes."""

from dyck_exp.data import KINDS, SIMPLE_RULES
from dyck_exp.schema import BUCKETS, CHECKPOINTS

SCORES = "scores.csv"
LENGTHS = "lengths.csv"
#: One digit for each held-out example, in the set's order: 1 where the model answered "balanced".
PREDICTIONS = "predictions.csv"

#: A predictor is a checkpoint or a simple rule.
SCORE_COLUMNS = (
    *("predictor", "step", "bucket", "examples", "exact_match", "balanced_exact_match"),
    *(f"{kind}_accuracy" for kind in KINDS),
)
LENGTH_COLUMNS = ("predictor", "bucket", "length", "examples", "exact_match")


def checkpoint_file(name: str) -> str:
    return f"{name}.safetensors"


def expected() -> dict[str, int | None]:
    return {
        SCORES: (len(CHECKPOINTS) + len(SIMPLE_RULES)) * len(BUCKETS),
        LENGTHS: None,
        PREDICTIONS: len(CHECKPOINTS) * len(BUCKETS),
        **{checkpoint_file(name): None for name in CHECKPOINTS},
    }
