"""A tree of links to files that lie elsewhere, in which folders and files become real where they have to be."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Collection
from pathlib import Path

from replab.launchers.model.errors import require

#: `copy_near` stops at these. What lies beyond stays behind a link.
MOST_ENTRIES, MOST_BYTES = 5000, 2 * 10**8


class Overlay:
    """`root` stands for `/`, so that every relative path leads where it did. No method changes anything outside it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir()

    def of(self, path: str | Path) -> Path:
        """The place in the overlay that stands for an absolute path."""
        return self.root / os.path.normpath(path).lstrip("/")

    def show(self, place: Path, original: Path) -> None:
        """Fills a folder of the overlay with links to what is in `original`."""
        folder = self.real_folder(place)
        with contextlib.suppress(OSError):  # A folder on the way need not be readable.
            for entry in original.iterdir():
                if entry.name != "__pycache__" and not os.path.lexists(folder / entry.name):
                    (folder / entry.name).symlink_to(self._target_for(entry, folder))

    def link(self, place: Path, original: Path) -> None:
        self.remove(place).symlink_to(original.absolute())

    def remove(self, place: Path) -> Path:
        """Returns where the place really lies, in a folder that exists."""
        place = Path(os.path.normpath(place))
        place = self.real_folder(place.parent) / place.name
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        else:
            place.unlink(missing_ok=True)
        return place

    def real_folder(self, place: Path) -> Path:
        """Makes a folder, and those on the way to it, the overlay's own. Returns where it really lies."""
        place = Path(os.path.normpath(place))
        require(place.is_relative_to(self.root), f"the stored name {place.name} would leave its folder")
        folder = self.root
        for name in place.relative_to(self.root).parts:
            folder = self._followed(folder / name)
            if folder.is_symlink():
                original = folder.readlink()
                folder.unlink()
                self.show(folder, original)
            folder.mkdir(exist_ok=True)
        return folder

    def own(self, place: Path) -> None:
        """Makes sure that writing to this place changes only the overlay."""
        place = Path(os.path.normpath(place))
        place = self._followed(self.real_folder(place.parent) / place.name)
        if place.is_dir():
            self.real_folder(place)
        elif place.is_symlink():
            original = place.resolve()
            place.unlink()
            if original.is_file():
                shutil.copy2(original, place)

    def copy_near(self, place: Path, passed_over: Collection[Path]) -> None:
        """Copies what lies in a folder, the nearest first. Hidden folders and Python's environments stay links."""
        waiting, entries, room = deque([place]), 0, MOST_BYTES
        while waiting and entries < MOST_ENTRIES:
            children = sorted(self.real_folder(waiting.popleft()).iterdir())[: MOST_ENTRIES - entries]
            entries += len(children)
            for child in children:
                if self._leads_within(child) or not os.access(child, os.R_OK):
                    continue
                if child.is_dir():
                    is_tools = child.name.startswith(".") or any(child.glob("pyvenv.cfg"))
                    if not is_tools and child not in passed_over:
                        waiting.append(child)
                elif child.is_file() and child.stat().st_size <= room:
                    room -= child.stat().st_size
                    self.own(child)

    def _target_for(self, entry: Path, folder: Path) -> Path:
        """A link of the user's stays a link, which leads to its target's place in the overlay."""
        if not entry.is_symlink() or folder != self.of(entry.parent):
            return entry.absolute()
        target = entry.readlink()
        return self.of(target) if target.is_absolute() else target

    def _leads_within(self, place: Path) -> bool:
        return place.is_symlink() and _one_step(place).is_relative_to(self.root)

    def _followed(self, place: Path) -> Path:
        """Past the links that stay within the overlay."""
        if not self._leads_within(place):
            return place
        target = _one_step(place)
        return target if target == self.root else self._followed(self.real_folder(target.parent) / target.name)


def _one_step(link: Path) -> Path:
    return Path(os.path.normpath(link.parent / link.readlink()))
