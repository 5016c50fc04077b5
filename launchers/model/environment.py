"""What a batch ran on, as its `environment.json` holds it."""

from typing import TypedDict

from replab.launchers.model.source import VersionMap


class Environment(TypedDict):
    python: str
    system: str
    #: These three are the kind of machine, as far as it is known before any library is loaded.
    cpu: str
    instruction_sets: str
    variables: str
    cores: int
    memory_gb: float
    gpus: list[str]
    #: The ids of the cluster's job. They are empty elsewhere.
    slurm_job: str
    hf_job: str
    #: The commits of replab and of the user's project, and the SHA-256 of replab's files.
    git_commit: str
    project_commit: str
    code_sha256: str
    #: Every installed package.
    packages: VersionMap


def describe_hardware(environment: Environment) -> str:
    return ", ".join([f"{environment['cpu']} ({environment['cores']} cores)", *environment["gpus"]])
