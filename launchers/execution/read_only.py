"""Has the kernel refuse writes outside some folders, by Linux's Landlock. It needs no privilege."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

#: The numbers of the system calls, which are the same on every processor, and their arguments.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH, SET_NO_NEW_PRIVILEGES = 1, 1, 38
#: The rights to write a file (bit 1), and to remove, make, move and truncate one (bits 4 to 14).
WRITING = 0b111_1111_1111_0010
#: Linux 6.2 has it. Earlier versions could not refuse to truncate a file.
LOWEST_VERSION = 3


def is_available() -> bool:
    return sys.platform == "linux" and _call(CREATE_RULESET, None, 0, ASK_VERSION) >= LOWEST_VERSION


def allow_writes_only_in(folders: Iterable[Path]) -> None:
    """For good, in the calling thread and in all that it starts. Where the kernel cannot do so, nothing changes."""
    if not is_available():
        return
    rules = _checked(_call(CREATE_RULESET, struct.pack("=Q", WRITING), 8, 0))
    try:
        for folder in filter(os.path.isdir, folders):
            descriptor = os.open(folder, os.O_PATH)
            try:
                _checked(_call(ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", WRITING, descriptor), 0))
            finally:
                os.close(descriptor)
        _checked(ctypes.CDLL(None, use_errno=True).prctl(SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        _checked(_call(RESTRICT_SELF, rules, 0))
    finally:
        os.close(rules)


def _call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    return ctypes.CDLL(None, use_errno=True).syscall(*words)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
