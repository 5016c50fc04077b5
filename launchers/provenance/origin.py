"""In the launcher: turns what a unit noted into the attempt's record of its inputs."""

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.model.config import Json
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import digests


def record(writer: BatchWriter, attempt: Attempt, origin: Json) -> Json:
    """Takes what `Recorder.origin` gave, and returns the fields for `writer.end`."""
    stored = stored_in(writer.batch.folder.parent)
    code = {name: digests(stored[digest].read_bytes()) for name, digest in origin["code"].items()}
    return {"code_id": writer.describe("code", code), "machine_id": writer.describe("machine", origin["machine"])}
