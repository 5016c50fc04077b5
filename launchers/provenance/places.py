"""In what kind of place a path lies. Nothing here reads the disk."""

import os
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cache

from replab.launchers.evidence.files import LITTER
from replab.launchers.provenance.watcher import NO_FILES, is_installed


class Place(Enum):
    # Inputs may lie in these.
    PROJECT = "the project"
    NAMED = "named by the config"
    OUTPUTS = "where results go"
    #: What is there can be fetched or made again.
    CACHE = "a cache"
    ELSEWHERE = "elsewhere"
    # No input lies in these. Each value is the reason.
    EVIDENCE = "the study's own evidence"
    LIBRARY = "part of Python or of a library"
    SYSTEM = "part of the system"
    COMPILED = "a cache of compiled code or of fonts"
    TOOL = "a tool's own file"


NO_INPUTS = frozenset({Place.EVIDENCE, Place.LIBRARY, Place.SYSTEM, Place.COMPILED, Place.TOOL})
SYSTEM_FOLDERS = (
    *("/proc", "/sys", "/dev", "/etc", "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/run"),
    *("/var/lib", "/var/cache", "/var/run", "/var/db", "/var/log", "/var/spool", "/nix", "/snap", "/selinux"),
    *("/System", "/Library", "/private/etc", "/private/var/db", "/opt/homebrew"),
)
#: People keep data in these, which lie among the system's.
NOT_SYSTEM = ("/dev/shm", "/run/media")
#: The parts of a Python installation, below its prefix.
INSTALLED = ("bin", "lib", "lib64", "share", "etc", "include", "ssl", "conda-meta", "pyvenv.cfg")
HOME_CACHES = (".cache", "Library/Caches", ".keras/datasets", ".keras/models", ".torch")
#: These move libraries' downloads. A later one takes precedence.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "TORCH_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE")
#: Below a cache.
COMPILED_IN_CACHE = (
    *("replab", "matplotlib", "fontconfig", "numba", "torch_extensions", "torch/kernels", "jax", "miopen", "warp"),
    *("vllm/torch_compile_cache", "flashinfer", "pip", "uv", "ccache", "go-build", "mesa_shader_cache"),
)
#: Below the user's home.
COMPILED_IN_HOME = (
    *(".nv", ".triton", ".cupy", ".theano", ".pytensor", ".ccache", ".julia/compiled", ".julia/logs", ".matplotlib"),
    *(".fonts", ".fontconfig", ".config/fontconfig", ".local/share/fonts", "Library/Fonts"),
)
COMPILED_VARIABLES = (
    *("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUDA_CACHE_PATH"),
    *("CUPY_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR", "MPLCONFIGDIR", "PYTHONPYCACHEPREFIX"),
)
COMPILED_FOLDERS = re.compile(r"/(__pycache__|torchinductor_[^/]*)/")
TOOL_FOLDERS = re.compile(r"/(\.git|\.dvc|\.locks|[^/]*\.(egg|dist)-info)/")


def is_never_an_input(path: str) -> bool:
    """By the path alone, for whoever knows no project: as a compiler's cache, or `/dev/null`."""
    return path.startswith(NO_FILES) or _places_of_this_user().of(path) in (Place.COMPILED, Place.TOOL)


@cache
def _places_of_this_user() -> "Places":
    return Places(os.environ)


class Places:
    """The nearest folder that is known decides. Folders are absolute and normalised, and count by whole names."""

    def __init__(
        self,
        variables: Mapping[str, str],
        *,
        project: Iterable[str] = (),
        runs: str = "",
        outputs: Iterable[str] = (),
        named: Iterable[str] = (),
        prefixes: Iterable[str] = (),
        libraries: Iterable[str] = (),
        packages: Iterable[str] = (),
    ) -> None:
        """`prefixes` are those of Python's installations. `packages` are the study's own, wherever they lie."""
        self.user_home = variables.get("HOME", "/nonexistent").rstrip("/")
        self.project, self.packages = tuple(project), tuple(f"{folder}/" for folder in packages)
        self.cache_variables = {name: variables[name].rstrip("/") for name in CACHE_VARIABLES if variables.get(name)}
        #: Anything may join these.
        self.shared = {"/", "/tmp", self.user_home, variables.get("TMPDIR", "/tmp").rstrip("/")}
        self._holders = (*self.project, *filter(None, [runs]))
        caches = [*(f"{self.user_home}/{name}" for name in HOME_CACHES), *self.cache_variables.values()]
        compiled = [
            *(f"{cache}/{name}" for cache in caches for name in COMPILED_IN_CACHE),
            *(f"{self.user_home}/{name}" for name in COMPILED_IN_HOME),
            *(variables[name].rstrip("/") for name in COMPILED_VARIABLES if variables.get(name)),
        ]
        # Where one folder is of two kinds, the later holds.
        kinds = {
            Place.SYSTEM: SYSTEM_FOLDERS,
            Place.ELSEWHERE: NOT_SYSTEM,
            Place.NAMED: [path for path in named if not self.holds_project(path)],
            Place.LIBRARY: [*libraries, *(f"{prefix}/{part}" for prefix in prefixes for part in INSTALLED)],
            Place.CACHE: caches,
            Place.COMPILED: compiled,
            Place.OUTPUTS: [folder for folder in outputs if not self.holds_project(folder, with_evidence=False)],
            Place.PROJECT: [*self.project, *(folder.rstrip("/") for folder in self.packages)],
            Place.EVIDENCE: filter(None, [runs]),
        }
        self._known = {folder: place for place, folders in kinds.items() for folder in folders}
        self._by_folder: dict[str, Place] = {}

    def of(self, path: str) -> Place:
        folder, _, name = path.rpartition("/")
        if path in self._known or name.startswith((".", "_")) or name.endswith("-info") or LITTER.match(name):
            return self.of_folder(path)
        return self._by_folder.get(folder) or self.of_folder(folder)

    def of_folder(self, folder: str) -> Place:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._find(folder)
        return self._by_folder[folder]

    def _find(self, folder: str) -> Place:
        nearest, inside = folder, f"{folder}/"
        while nearest and nearest not in self._known:
            nearest = nearest.rpartition("/")[0]
        place = self._known.get(nearest, Place.ELSEWHERE)
        if place in NO_INPUTS and not is_installed(inside):
            return place
        if is_installed(inside) and not inside.startswith(self.packages):
            return Place.LIBRARY
        if COMPILED_FOLDERS.search(inside):
            return Place.COMPILED
        return Place.TOOL if TOOL_FOLDERS.search(inside) or LITTER.search(inside) else place

    def in_project(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{folder}/") for folder in (*self.project, *self.packages))

    def holds_project(self, folder: str, with_evidence: bool = True) -> bool:
        """Also of the folders that everyone shares."""
        insides = self._holders if with_evidence else self.project
        return folder in self.shared or any(f"{inside}/".startswith(f"{folder}/") for inside in insides)
