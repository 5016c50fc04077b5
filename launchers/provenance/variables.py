"""The environment variables that a result depends on, and what stands for the value of each."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from replab.launchers.model import secrets

UNSET = "(unset)"
#: For a variable that says where files are. They count in its place, and are named by it.
A_PATH = "(a path)"
#: A shell, a scheduler or replab sets these.
NOT_THE_USERS = re.compile(
    r"""HOME | USER | USERNAME | LOGNAME | PATH | PWD | OLDPWD | SHELL | SHLVL | _ | HOSTNAME | HOST | TMPDIR
    | TERM(_\w+)? | COLORTERM | COLUMNS | LINES | DISPLAY | STY | TMUX(_PANE)?
    | (LC|SSH|XDG|CONDA|VSCODE|JPY)_\w+ | VIRTUAL_ENV | (DY)?LD_LIBRARY_PATH
    | (SLURM|SLURMD|SBATCH|SRUN|PBS|LSB|LSF|SGE|OMPI|PMIX?)_\w+ | JOB_ID | ACCELERATOR
    | REPLAB_(TASK|WATCH) | PYTHON(PATH|HASHSEED|UNBUFFERED|FAULTHANDLER) | MALLOC_\w+ | MLFLOW_\w+
    | (OMP|MKL|OPENBLAS|NUMBA|NUMEXPR)_NUM_THREADS | VECLIB_MAXIMUM_THREADS
    | (CUDA|HIP|ROCR)_VISIBLE_DEVICES | CUDA_DEVICE_ORDER | XLA_PYTHON_CLIENT_(MEM_FRACTION|PREALLOCATE)""",
    re.VERBOSE,
)
#: With such values these are a shell's too. Researchers also write `TEMP=0.7` and `LANG=de`.
SET_AS_A_SHELL_DOES = re.compile(r"TE?MP=/.*|LANG(UAGE)?=(|C|POSIX|C\.[\w-]+|[a-z]{2,3}_[A-Z]{2}[.:@].+)")


def why_left_out(name: str, variables: Mapping[str, str], not_inputs: Iterable[str]) -> str:
    """Empty for a variable that is an input."""
    if NOT_THE_USERS.fullmatch(name) or is_as_a_shell_sets_it(name, variables):
        return "set by a shell, a scheduler or replab"
    if any(fnmatch.fnmatchcase(f"${name}", pattern) for pattern in not_inputs if pattern.startswith("$")):
        return "named by not_inputs"
    if name in variables and secrets.as_input(name, variables[name]) is None:
        return "a credential"
    return ""


def is_as_a_shell_sets_it(name: str, variables: Mapping[str, str]) -> bool:
    return name in variables and bool(SET_AS_A_SHELL_DOES.fullmatch(f"{name}={variables[name]}"))


def version_of_variable(name: str, variables: Mapping[str, str]) -> str:
    """Its value, or a salted hash if that may be a secret. A credential or a shell's value is as good as none."""
    if name not in variables or is_as_a_shell_sets_it(name, variables):
        return UNSET
    version = secrets.as_input(name, variables[name])
    return UNSET if version is None else version


def key_of(name: str) -> str:
    """What the names of the files below a variable's path start with."""
    return f"${{oc.env:{name}}}"


def variable_in(place: str) -> str:
    """The variable that a file is named by, if there is one."""
    match = re.match(r"\$\{oc\.env:([^}]+)\}", place)
    return match[1] if match else ""
