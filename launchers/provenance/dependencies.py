"""From a unit's notes and events to the code, the data and the libraries that its result depends on."""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114, PTH119, PTH120, PTH123

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.model.options import About
from replab.launchers.model.source import ABSENT, UNSETTLED, Source, VersionMap, same_meaning
from replab.launchers.provenance import variables
from replab.launchers.provenance.data import (
    IMPORT,
    LINK,
    MADE,
    PRESENCE,
    PRESENT,
    PROGRAM,
    VARIABLE,
    DataFiles,
    could_be_data,
    is_credential,
)
from replab.launchers.provenance.events import Events, Use, modified_at
from replab.launchers.provenance.folding import LARGE_FOLDER, MOST_NAMED
from replab.launchers.provenance.imports import is_asked_for, is_importable
from replab.launchers.provenance.notes import Notes
from replab.launchers.provenance.places import NO_INPUTS, Place
from replab.launchers.provenance.reading import DataRecord
from replab.launchers.provenance.roles import Role, Usage, is_git, role_of, usages_in
from replab.launchers.provenance.stored_code import pinned, pinned_copy, store_code
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.watcher import stamp_of
from replab.launchers.provenance.written import Written

#: It reads all the sources of a kernel's package, loaded or not, to make the key of its cache.
KERNEL_CACHE = "replab/simd/jit.py"
#: `replab show --all` names this many of the paths that were left out for one reason.
MOST_SHOWN = 20
LIBRARY_TOP = re.compile(r".*?/(lib/python3[^/]*|site-packages|dist-packages|__pycache__|replab)/")


class BatchContext(NamedTuple):
    """What the attempts of one batch have in common."""

    source: Source
    about: About
    batch: Path
    variables: Mapping[str, str]
    #: Gives what attempts have written so far. It takes a while, so it is called only where that matters.
    written: Callable[[], Written]
    #: See `Tree.found`.
    found: dict[str, Path] | None = None


class Dependencies:
    def __init__(self, notes: Notes, events: Events, launch: BatchContext, upstream: tuple[str, ...] = ()) -> None:
        """`upstream` are the folders of the results that the unit needs, for which their ids stand."""
        self.notes, self.events, self.launch, self.upstream = notes, events, launch, upstream
        #: For each reason, the paths and variables that are no inputs for it.
        self.left_out: dict[str, list[str]] = defaultdict(list)
        #: The files of code that were edited, so that it did not run the version that its batch began with.
        self.edited: list[str] = []
        self.usages = usages_in(events.all)
        self.variables = self._variables_that_count()
        self.files = DataFiles(
            launch.source,
            launch.about,
            StudyFolder.holding(launch.batch).runs,
            notes["given"].get("resources", {}),
            notes["cwd"],
            launch.variables,
            notes["given"].get("config"),
            self.variables,
            self._other_pythons(),
        )
        self.files.tree.found = launch.found
        self.named_inputs = [*self.files.declared, *self._paths(Use.DECLARED)]
        self.declared = self._declared_to_remember()
        self.files = self.files.declaring(self.declared)
        self._look_at_the_disk()
        self.unseen = self._possibly_read()
        self.roles = self._roles()

    @cached_property
    def written(self) -> Written:
        found = self.launch.written()
        found.add_paths(path for path, usage in self.usages.items() if usage.changed)
        return found

    def _paths(self, use: Use) -> list[str]:
        return list(dict.fromkeys(event.path for event in self.events.by_use[use] if not is_git(event.program)))

    def _variables_that_count(self) -> list[str]:
        """Those that the user's own code has read."""
        tree, launch, names = Tree.of(self.launch.source), self.launch, []
        events = self.events.by_use[Use.VARIABLE]
        own = {event.path for event in events if not event.detail.startswith("/") or tree.name_of(event.detail)}
        for name in sorted(own):
            if reason := variables.why_left_out(name, launch.variables, launch.about.not_inputs):
                self.left_out[reason].append(f"${name}")
            else:
                names.append(name)
        return names

    def _other_pythons(self) -> set[str]:
        """The prefixes of the installations that the unit's children have run."""
        folders = {path.partition("/lib/python3.")[0] for path in self.usages if "/lib/python3." in path}
        signs = ("pyvenv.cfg", "conda-meta", "bin/python3")
        return {folder for folder in folders if any(os.path.exists(f"{folder}/{sign}") for sign in signs)}

    def _declared_to_remember(self) -> list[str]:
        """Of what `run.input` named: folders, globs, and files that are no data by themselves."""
        paths = [path for path in self._paths(Use.DECLARED) if not (os.path.isfile(path) and self._is_plain(path))]
        paths = paths if len(paths) <= LARGE_FOLDER else [os.path.dirname(path) for path in paths]
        return sorted(set(map(self.files.name_of, paths)))

    def _is_plain(self, path: str) -> bool:
        return could_be_data(path) and self.files.places.of(path) not in NO_INPUTS

    def _look_at_the_disk(self) -> None:
        in_python = self.events.watcher == "python"
        for path, usage in self.usages.items():
            if usage.writes:
                usage.changed = stamp_of(path) != usage.stamp or not usage.stamp or usage.writes != {Use.UPDATED}
            elif in_python and usage.stamp.endswith("file"):
                self._guess_unseen_write(path, usage)
            usage.is_program = usage.ran and _is_program(path)
        self._mark_contents_of_new_folders()

    def _guess_unseen_write(self, path: str, usage: Usage) -> None:
        """The audit hook misses what C and other programs write. Of a command's words it knows only that they were."""
        is_only_named = usage.ran and not usage.read and not path.endswith((".py", ".sh"))
        if not usage.imported and modified_at(stamp_of(path) if is_only_named else usage.stamp) > self.notes["started"]:
            usage.changed = usage.missed = True

    def _mark_contents_of_new_folders(self) -> None:
        """A folder that was moved into place was written whole. Of one that was missed, all was missed that is read."""
        changed = {path: usage for path, usage in self.usages.items() if usage.changed and os.path.isdir(path)}
        moved_in = tuple(f"{path}/" for path, usage in changed.items() if Use.REPLACED in usage.writes)
        missed = tuple(f"{path}/" for path, usage in changed.items() if usage.missed)
        for path, usage in self.usages.items() if changed else ():
            usage.changed = usage.changed or (bool(usage.stamp) and path.startswith(moved_in))
            usage.missed = usage.missed or (usage.changed and usage.read and path.startswith(missed))

    def _possibly_read(self) -> list[str]:
        """Where the audit hook could not see what was read, every file of the project and of the named folders."""
        if self.events.watcher != "python" or not self._paths(Use.UNSEEN):
            return []
        found = []
        for path in self.files.possible_data([*self.files.places.project, *self.files.named]):
            usage = self.usages.get(path) or Usage(stamp_of(path))
            if usage.read or usage.ran or usage.writes or usage.changed or path in self.launch.written():
                continue
            if modified_at(stamp_of(path)) > self.notes["started"]:
                self.usages[path] = Usage(changed=True, missed=True)
            else:
                found.append(path)
        return found

    def _roles(self) -> dict[Role, list[str]]:
        roles: dict[Role, list[str]] = defaultdict(list)
        places, configs = self.files.places, set(map(self.files.path_of, self.launch.about.configs))
        is_excluded = self.files.is_excluded if self.launch.about.not_inputs else None
        for path, usage in self.usages.items():
            role, reason = role_of(path, usage, places)
            if role not in (Role.NONE, Role.CODE, Role.LIBRARY):
                if path in configs:
                    reason = "one of Hydra's configs, which count as the unit got them"
                elif self.upstream and f"{path}/".startswith(self.upstream):
                    reason = "an upstream result, which counts by its attempt"
                elif is_excluded and is_excluded(path):
                    reason = "named by not_inputs"
            (self.left_out[reason] if reason else roles[role]).append(path)
        # Very many scripts that were only read are a data set.
        only_read = {path for path in roles[Role.CODE] if not (self.usages[path].imported or self.usages[path].ran)}
        if len(only_read) > MOST_NAMED:
            roles[Role.CODE] = [path for path in roles[Role.CODE] if path not in only_read]
            roles[Role.DATA] += only_read
        return roles

    @cached_property
    def code(self) -> VersionMap:
        """The SHA-256 of each file of the user's that was loaded or ran. All of them are then stored."""
        code, contents, batch = dict(self.notes["code"]), {}, self.launch.batch
        for path in self.roles[Role.CODE]:
            name, usage = self.files.tree.name_of(path), self.usages[path]
            is_own_reading = not usage.of_children and path.endswith(".py")
            if not name or (is_own_reading and (name in code or KERNEL_CACHE in code)):
                continue
            versions = [self._as_loaded(path, stamp) for stamp in sorted(usage.of_children or [usage.stamp])]
            known = [content for content in versions if content is not None]
            if pinned_copy(path, batch).exists():  # The batch's other units, and this one's own process, have that.
                versions.append(pinned(path, batch))
            if known and name not in code:
                code[name] = hashlib.sha256(known[0]).hexdigest()
                contents[code[name]] = known[0]
            if not _mean_the_same(versions, name):
                self.edited.append(self.files.name_of(path))
        store_code(batch, contents)
        return dict(sorted(code.items()))

    def _as_loaded(self, path: str, stamp: str) -> bytes | None:
        """The version of a file that had this stamp: today's, or the one that the batch saw first."""
        if os.path.isfile(path):
            pinned(path, self.launch.batch)
        for place in (path, str(pinned_copy(path, self.launch.batch))):
            if os.path.isfile(place):
                content = Path(place).read_bytes()
                if stamp_of(place).split()[1:] == stamp.split()[1:]:
                    return content
        return None

    def data(self) -> VersionMap:
        """See `provenance.data` for the names."""
        files, roles, usages = self.files, self.roles, self.usages
        record = DataRecord(files, self.notes["started"], lambda: self.written)
        read = self._files_read()
        made = [path for path in roles[Role.MADE] if os.path.isfile(path)]
        if len(made) > MOST_NAMED:  # It has unpacked its data.
            read |= {path: stamp_of(path) for path in made if usages[path].read}
            made = []
        looked_at = self._looked_at(read)
        code = {os.path.normpath(path) for name in self.code if (path := files.tree.find(name))}
        read = {path: stamp for path, stamp in read.items() if path not in code}
        texts = {os.path.normpath(path) for name in self.read_as_text if (path := files.tree.find(name))}
        unread = [*self.unseen, *record.declared(self.named_inputs)]
        unread = [path for path in unread if path not in code and not (path in usages and usages[path].changed)]
        record.add_files({path: usages[path].stamp if path in usages else "" for path in unread} | read)
        record.add_listings(self._listed(read), self._searched(code - texts), read, texts)
        record.add_looks(roles[Role.ABSENCE], "", ABSENT)
        record.add_looks(looked_at, PRESENCE, PRESENT)
        record.add_looks(made, MADE, ABSENT)
        others = [*(VARIABLE + name for name in self.variables), *(LINK + name for name in self._links())]
        others += [PROGRAM + name for name in self._programs_from_the_path()]
        versions = {name: found.sha256 for name in others if (found := files.version(name))}
        versions |= {IMPORT + module: ABSENT for module in self._missed_modules(code)}
        versions |= record.versions | self.notes["values"] | dict.fromkeys(self.edited, UNSETTLED)
        return dict(sorted(versions.items()))

    @cached_property
    def read_as_text(self) -> list[str]:
        """The names in `code` of the files that Python was not seen to run. A comment in them may be a prompt."""
        not_run = (path for path in self.roles[Role.CODE] if not (self.usages[path].imported or self.usages[path].ran))
        names = (self.files.tree.name_of(path) for path in not_run if path.endswith(".py"))
        return [name for name in names if name and name in self.code and name not in self.notes["code"]]

    def _missed_modules(self, code: set[str]) -> list[str]:
        """Those that the user's files ask for. Libraries try many more, which any `pip install` might bring."""
        missed = set(self._paths(Use.MISSED)) - set(self.notes["modules"])
        tree, asked = self.files.tree, set()
        for path in code if missed else ():
            if path.endswith(".py") and (name := tree.name_of(path)):
                source = pinned(path, self.launch.batch)  # The file itself may have been edited or removed since.
                asked |= {module for module in missed if is_asked_for(module, name, source)}
        return [module for module in asked if not is_importable(module, tree.roots)]

    def _programs_from_the_path(self) -> list[str]:
        """But for the system's and those of this Python, which lie elsewhere on each machine."""
        ran = (path for path in self._paths(Use.RAN) if self.files.program(os.path.basename(path)) == path)
        own = (path for path in ran if os.path.dirname(path) != os.path.dirname(sys.executable))
        return [os.path.basename(path) for path in own if self.files.places.of(path) is not Place.SYSTEM]

    def _files_read(self) -> dict[str, str]:
        """Each with its stamp."""
        read = {}
        for path in self.roles[Role.DATA]:
            if is_credential(path):
                self.left_out["a credential"].append(path)
            elif self.files.is_cached(path) and not os.path.exists(path):
                self.left_out["a cached file that is gone"].append(path)
            else:
                read[path] = self.usages[path].stamp
        return read

    def _looked_at(self, read: dict[str, str]) -> list[str]:
        """The files that count by their presence. Those that count by their content join `read`.

        A cache may be keyed by the size and time of its source, as that of `datasets` is. A unit that finds its entry
        there has only looked at the source.
        """
        places, paths = self.files.places, self.roles[Role.PRESENCE]
        sources = [path for path in paths if could_be_data(path) and path not in self.written]
        derived = (path for path in read if "/hub/" not in path)
        if sources and any(
            self.files.is_cached(path) or path.endswith(".arrow") or path in self.written for path in derived
        ):
            read |= {path: self.usages[path].stamp for path in sources}
        listed = set(self.roles[Role.LISTING]) - self._searched(set())
        near = (path for path in paths if places.of(path) in (Place.PROJECT, Place.NAMED))
        unlisted = (path for path in near if os.path.dirname(path) not in listed)
        return [path for path in unlisted if path not in read and not os.path.islink(path)]

    def _listed(self, read: Mapping[str, str]) -> dict[str, list[str]]:
        """A folder that the unit made is listed to tidy it up, unless data comes from it."""
        listed = {path: self.usages[path].names or [] for path in self.roles[Role.LISTING]}
        made = [path for path, usage in self.usages.items() if usage.names is not None and usage.changed]
        holding = {os.path.dirname(path) for path in read} if made else set()
        return listed | {path: self.usages[path].names or [] for path in made if path in holding}

    def _searched(self, code: set[str]) -> set[str]:
        """The folders that Python lists to find modules."""
        in_packages = (path for path in self.roles[Role.LISTING] if f"{path}/".startswith(self.files.places.packages))
        kernels = in_packages if KERNEL_CACHE in self.code else ()
        return {*self._paths(Use.SEARCHED), *self.files.tree.roots, *map(os.path.dirname, code), *kernels}

    def _links(self) -> list[str]:
        """Those that were read, and those on the way into a folder. What is read through one counts by its content."""
        places, links = self.files.places, set()
        for path in self._paths(Use.FOLLOWED):
            ways = (str(way) for way in (Path(path), *Path(path).parents))
            links |= {way for way in ways if not places.holds_project(way) and os.path.islink(way)}
        own = (path for path in links if places.of(path) not in (*NO_INPUTS, Place.CACHE, Place.OUTPUTS))
        return [
            self.files.name_of(path)
            for path in own
            if path not in self.events.writes and not self.files.is_excluded(path)
        ]

    def reasons(self) -> dict[str, str]:
        """What was used and is no input, each with the reason. Call it after `data`."""
        left_out = dict(self.left_out)
        if of_git := [event.path for event in self.events.by_use[Use.READ] if is_git(event.program)]:
            left_out["read by git"] = [path for path in of_git if self._is_plain(path) and path not in self.usages]
        reasons: dict[str, str] = {}
        for reason, paths in left_out.items():
            names = sorted({self._shown(path, reason) for path in paths if self._is_worth_showing(path)})
            more = [f"{len(names) - MOST_SHOWN} more after {names[MOST_SHOWN - 1]}"] if len(names) > MOST_SHOWN else []
            reasons |= dict.fromkeys([*names[:MOST_SHOWN], *more], reason)
        return reasons

    def _is_worth_showing(self, path: str) -> bool:
        """Every program looks for many paths that it makes no use of."""
        usage = self.usages.get(path)
        return not usage or usage.read or usage.ran or usage.imported or usage.changed or usage.names is not None

    def _shown(self, path: str, reason: str) -> str:
        """A whole folder stands for the thousands of files that belong to the system, a library or the evidence."""
        if reason == Place.EVIDENCE.value:
            return self.files.name_of(self.files.runs) + "/"
        if reason in (Place.LIBRARY.value, Place.COMPILED.value) and (top := LIBRARY_TOP.match(path)):
            return top[0]
        if reason == Place.SYSTEM.value and path.count("/") > 2:
            return "/".join(path.split("/")[:3]) + "/"
        return path if path.startswith("$") else self.files.name_of(path)


def _mean_the_same(versions: list[bytes | None], name: str) -> bool:
    """None stands for a version that is lost."""
    known = [digests(content, name) for content in versions if content is not None]
    return len(known) == len(versions) and all(same_meaning(known[0], other) for other in known)


def _is_program(path: str) -> bool:
    """Some file systems mark every file as executable, so the first bytes decide."""
    if not (os.path.isfile(path) and os.access(path, os.X_OK | os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))
