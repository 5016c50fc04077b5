"""Linux's calls that name a path, and the seccomp filter that stops those and no others."""

import struct
from collections import namedtuple

#: What a call does, its number on x86-64 and on AArch64 (None if there is no such call), and which of its arguments
#: hold the folder's descriptor (None for the working directory), the path, and the flags or the other path.
Call = namedtuple("Call", "name action x86_64 aarch64 folder path more", defaults=[None])

CALLS = (
    Call("openat", "open", 257, 56, 0, 1, 2),
    Call("open", "open", 2, None, None, 0, 1),
    Call("openat2", "open with a structure", 437, 437, 0, 1, 2),
    Call("creat", "truncate", 85, None, None, 0),
    Call("truncate", "truncate", 76, 45, None, 0),
    Call("newfstatat", "look", 262, 79, 0, 1, 3),
    Call("statx", "look", 332, 291, 0, 1, 2),
    Call("stat", "look", 4, None, None, 0),
    Call("lstat", "look", 6, None, None, 0),
    Call("access", "look", 21, None, None, 0),
    Call("faccessat", "look", 269, 48, 0, 1),
    Call("faccessat2", "look", 439, 439, 0, 1),
    Call("readlink", "follow", 89, None, None, 0),
    Call("readlinkat", "follow", 267, 78, 0, 1),
    Call("chdir", "enter", 80, 49, None, 0),
    Call("getdents64", "list", 217, 61, 0, None),
    Call("getdents", "list", 78, None, 0, None),
    Call("mmap", "map", 9, 222, 4, None, 3),
    Call("execve", "run", 59, 221, None, 0),
    Call("execveat", "run", 322, 281, 0, 1),
    Call("mkdir", "make", 83, None, None, 0),
    Call("mkdirat", "make", 258, 34, 0, 1),
    Call("unlink", "remove", 87, None, None, 0),
    Call("unlinkat", "remove", 263, 35, 0, 1),
    Call("rmdir", "remove", 84, None, None, 0),
    # In these, the path is the new one, and `more` is the old one with its folder's descriptor.
    Call("rename", "rename", 82, None, None, 1, (None, 0)),
    Call("renameat", "rename", 264, 38, 2, 3, (0, 1)),
    Call("renameat2", "rename", 316, 276, 2, 3, (0, 1)),
    Call("link", "link", 86, None, None, 1, (None, 0)),
    Call("linkat", "link", 265, 37, 2, 3, (0, 1)),
    Call("symlink", "symlink", 88, None, None, 1, 0),
    Call("symlinkat", "symlink", 266, 36, 1, 2, 0),
)
#: By the name that `uname` gives a machine, the kernel's own name for its calls.
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
AT_EMPTY_PATH, MAP_SHARED = 0x1000, 0x01

# The instructions of classic BPF, a filter's answers, and the offsets in the structure that it is given.
LOAD, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, TRACE = 0x7FFF0000, 0x7FF00000
NUMBER_AT, ARCHITECTURE_AT, ARGUMENTS_AT = 0, 4, 16


def calls_of(machine: str) -> dict[int, Call]:
    return {number: call for call in CALLS if (number := getattr(call, machine)) is not None}


def filter_for(machine: str) -> bytes:
    """An instruction is a code, how many instructions to skip if its test holds and if it does not, and a value."""
    program = [
        (LOAD, 0, 0, ARCHITECTURE_AT),
        (JUMP_IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        (RETURN, 0, 0, ALLOW),
        (LOAD, 0, 0, NUMBER_AT),
    ]
    for number, call in calls_of(machine).items():
        answer = [(RETURN, 0, 0, TRACE)]
        if call.action in ("look", "map") and call.more is not None:
            flags = (LOAD, 0, 0, ARGUMENTS_AT + 8 * call.more)
            # A look with this flag is `fstat`, which names no path. Libraries and memory are mapped without that one.
            test = (JUMP_IF_SET, 0, 1, AT_EMPTY_PATH) if call.action == "look" else (JUMP_IF_SET, 1, 0, MAP_SHARED)
            answer = [flags, test, (RETURN, 0, 0, ALLOW), *answer]
        program += [(JUMP_IF_EQUAL, 0, len(answer), number), *answer]
    program.append((RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
