"""The one module that knows older formats of evidence. It reads them as if they were today's.

Format 1 recorded no code, kernels or lock. Format 2 recorded those, but no data. Stored files are never rewritten.
"""

from replab.launchers.model.config import Json
from replab.launchers.model.errors import EvidenceError

FORMAT = 3


class NewerFormatError(EvidenceError):
    pass


def upgraded_plan(stored: Json, place: object) -> Json:
    """A `plan.json` of any format, with the fields of today's. Its `format` stays."""
    if (version := stored["format"]) > FORMAT:
        raise NewerFormatError(
            f"{place} has evidence format {version}, and this replab reads up to {FORMAT}: upgrade replab"
        )
    plan: Json = {"source": None, "about": {}} | stored
    if version < 3:
        variables = plan.pop("variables", {})
        plan["cells"] = {key: cell | {"variables": variables} for key, cell in plan["cells"].items()}
        plan["units"] = [unit | {"overrides": [], "number": 0} for unit in plan["units"]]
    return plan


def identity_lacks_keys(version: int) -> bool:
    """Whether a cell's identity was only what the study's `plan` kept of the config."""
    return version == 1


def identity_has_places(version: int) -> bool:
    """Whether a cell's identity held absolute paths and secrets as they were, and nothing of `env_set`."""
    return version == 2
