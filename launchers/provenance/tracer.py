"""The watcher on Linux: the kernel stops a unit's processes at each call that names a path, and their parent reads it.

This is how `strace --seccomp-bpf` works. It needs Linux 5.3, and no privilege.
"""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH115, PTH119, PTH123

import contextlib
import ctypes
import os
import resource
import signal
import struct
from functools import partial
from typing import NoReturn

from replab.launchers.provenance import syscalls
from replab.launchers.provenance.syscalls import Call
from replab.launchers.provenance.watcher import NO_FILES, PAUSE, RESUME, Journal, normalised

CONTINUE, GET_SIGNAL_INFO, SEIZE, LISTEN, GET_CALL_INFO = 7, 0x4202, 0x4206, 0x4208, 0x420E
FORK, VFORK, CLONE, EXEC, SECCOMP, STOP = 1, 2, 3, 4, 7, 128
#: Without its tracer, a filtered process could open nothing. So whatever the unit leaves running dies with it.
EXIT_KILL = 1 << 20
OPTIONS = sum(1 << event for event in (FORK, VFORK, CLONE, EXEC, SECCOMP)) | EXIT_KILL
WAIT_FOR_THREADS = 0x40000000
AT_FDCWD, PAGE = -100, 4096
SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}
SET_NO_NEW_PRIVILEGES, SET_FILTER = 38, 1
#: The filter serves no defence, so older kernels need not slow the unit down against speculation.
ALL_THREADS, ALLOW_SPECULATION = 1, 4
STOP_SIGNALS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
#: Of `ptrace_syscall_info`: the call's number and its six arguments.
CALL_INFO = struct.Struct("24xQ6Q")
#: Of `siginfo_t`: the sender.
SIGNAL_INFO = struct.Struct("16xi")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC

MACHINE = os.uname().machine
libc = ctypes.CDLL(None)
ptrace = libc.ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long
read_memory = libc.process_vm_readv
read_memory.argtypes, read_memory.restype = [ctypes.c_long] * 6, ctypes.c_long


def fork_traced(journal_file: str) -> bool:
    """Returns True in a traced child, whose parent never returns. Returns False in this process if it cannot trace."""
    if MACHINE not in syscalls.ARCHITECTURES:
        return False
    # The unit's process group gets the signals, and the tracer has to outlive it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    is_seized, seized = os.pipe()
    if pid := os.fork():
        os.close(is_seized)
        traces = ptrace(SEIZE, pid, 0, OPTIONS) == 0
        os.write(seized, b"1" if traces else b"0")
        os.close(seized)
        tracer = Tracer(pid, journal_file)
        status = tracer.follow()
        if tracer.began:
            _end_like(status)
    else:
        os.close(seized)
        # The look for the journal is the trial: only a tracer that could read it has created the file.
        if os.read(is_seized, 1) != b"1" or not _install_filter() or not os.access(journal_file, os.F_OK):
            os._exit(1)
        os.close(is_seized)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return not pid


def _install_filter() -> bool:
    instructions = syscalls.filter_for(MACHINE)
    buffer = ctypes.create_string_buffer(instructions)
    program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer))
    libc.prctl(SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call = map(ctypes.c_long, (SECCOMP_CALL[MACHINE], SET_FILTER, ALL_THREADS | ALLOW_SPECULATION))
    return libc.syscall(*call, program) == 0


def _end_like(status: int) -> NoReturn:
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The unit's own core is the one to keep.
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os._exit(os.WEXITSTATUS(status))


class Tracer:
    def __init__(self, main: int, journal_file: str) -> None:
        self.main, self.journal_file, self.began = main, journal_file, False
        self.calls = syscalls.calls_of(MACHINE)
        #: All the threads that there have been.
        self.known = {main}
        self.command_line = b""
        #: One for each program. The unit's own process and its forks have no name.
        self.journals: dict[str, Journal] = {}
        self.by_thread: dict[int, Journal] = {}
        self.paused: set[int] = set()
        #: Each open folder as the kernel names it, with the path that it was opened by.
        self.folders: dict[str, str] = {}
        self.info = ctypes.create_string_buffer(128)
        self.text = ctypes.create_string_buffer(PAGE + 1)
        #: Two `iovec`s: where to copy to, and where from.
        self.places = (ctypes.c_size_t * 4)(ctypes.addressof(self.text), PAGE, 0, 0)
        self.info_at, self.places_at = ctypes.addressof(self.info), ctypes.addressof(self.places)

    def follow(self) -> int:
        """Until the unit's main process has ended. Returns its status."""
        while True:
            thread, status = os.waitpid(-1, WAIT_FOR_THREADS)
            if status >> 16 == SECCOMP:
                self._at_call(thread)
            elif os.WIFSTOPPED(status):
                self._at_stop(thread, status >> 16, os.WSTOPSIG(status))
            else:
                self.by_thread.pop(thread, None)
                if thread == self.main:
                    return status

    def _at_stop(self, thread: int, event: int, number: int) -> None:
        self.known.add(thread)
        if event == EXEC:
            self.by_thread.pop(thread, None)
        if event == STOP and number in STOP_SIGNALS:
            ptrace(LISTEN, thread, 0, 0)  # It stays stopped until SIGCONT.
            return
        if not event and number == signal.SIGTERM:
            with contextlib.suppress(OSError):
                self._note_termination(thread)
        ptrace(CONTINUE, thread, 0, 0 if event else number)

    def _note_termination(self, thread: int) -> None:
        ptrace(GET_SIGNAL_INFO, thread, 0, self.info_at)
        if SIGNAL_INFO.unpack_from(self.info)[0] in self.known:
            return
        with open(f"/proc/{thread}/status") as file:
            fields = dict(line.partition(":")[::2] for line in file)
        if int(fields["Tgid"]) == self.main:
            self.journals[""].note("terminated", "main")
        elif int(fields["PPid"]) == self.main:
            self.journals[""].note("terminated", "child")

    def _at_call(self, thread: int) -> None:
        """A write is noted before it happens. Any other call goes on at once, while its event is being noted."""
        note, writes = None, True
        try:
            if ptrace(GET_CALL_INFO, thread, len(self.info), self.info_at) > 0:
                number, *arguments = CALL_INFO.unpack_from(self.info)
                note, writes = self._decode(thread, self.calls[number], arguments)
        except (OSError, KeyError):
            pass  # It was killed, its call is about to fail, or a filter of its own has stopped it.
        if note and writes:
            note()
        ptrace(CONTINUE, thread, 0, 0)
        if note and not writes:
            note()

    def _decode(self, thread: int, call: Call, arguments: list[int]) -> "tuple[partial[None] | None, bool]":
        """How to note a call, and whether it writes."""
        path = self._path(thread, arguments, call.folder, call.path)
        if path.startswith(NO_FILES) or path == self.journal_file or thread in self.paused:
            self._heed(thread, path)
            return None, False
        journal, action = self.by_thread.get(thread) or self._journal_for(thread), call.action
        if action in ("open", "open with a structure"):
            flags = arguments[call.more]
            if action != "open":
                flags = int.from_bytes(self._memory(thread, flags, 8), "little")
            if flags & os.O_PATH:
                return partial(journal.looked, path), False
            if flags & os.O_DIRECTORY and not flags & WRITING:
                return partial(self._opened_folder, journal, path), False
            return partial(journal.opened, path, flags), bool(flags & WRITING)
        match action:
            case "look":
                return partial(journal.looked, path), False
            case "follow":
                return partial(journal.followed, path), False
            case "enter":
                return partial(journal.entered, path), False
            case "list":
                return partial(journal.listed, path), False
            case "map":
                return partial(journal.mapped, path), False
            case "run":
                return partial(journal.ran, path), False
            case "truncate":
                return partial(journal.wrote, "replaced", path), True
            case "make":
                return partial(journal.made, path), True
            case "remove":
                return partial(journal.removed, path), True
            case "symlink":
                return partial(journal.linked, self._text(thread, arguments[call.more]), path), True
        old = self._path(thread, arguments, *call.more)
        return partial(journal.renamed if action == "rename" else journal.linked, old, path), True

    def _heed(self, thread: int, path: str) -> None:
        """Three paths are words to the tracer."""
        if path == PAUSE:
            self.paused.add(thread)
        elif path == RESUME:
            self.paused.discard(thread)
        elif path == self.journal_file and not self.began:
            self.command_line = _command_line(thread)
            os.readlink(f"/proc/{thread}/cwd")  # Without this, no relative path could be understood.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            self.journals[""] = Journal(partial(os.write, descriptor))
            self.journals[""].note("began", "kernel")
            self.began = True

    def _opened_folder(self, journal: Journal, path: str) -> None:
        journal.looked(path)
        self.folders[os.path.realpath(path)] = path

    def _journal_for(self, thread: int) -> Journal:
        command_line, own = _command_line(thread), self.journals[""]
        program = os.path.basename(os.fsdecode(command_line.partition(b"\0")[0])) or "?"
        program = "" if command_line == self.command_line else program
        if program not in self.journals:
            self.journals[program] = Journal(own.write, program, beside=own)
        self.by_thread[thread] = self.journals[program]
        return self.journals[program]

    def _path(self, thread: int, arguments: list[int], folder: int | None, name: int | None) -> str:
        """The absolute path that those two arguments give."""
        text = "" if name is None else self._text(thread, arguments[name])
        if text.startswith("/"):
            return normalised(text)
        descriptor = AT_FDCWD if folder is None else ctypes.c_int(arguments[folder]).value
        if descriptor == AT_FDCWD:
            return normalised(f"{os.readlink(f'/proc/{thread}/cwd')}/{text}")
        start = os.readlink(f"/proc/{thread}/fd/{descriptor}")
        return normalised(f"{self.folders.get(start, start)}/{text}")

    def _text(self, thread: int, address: int) -> str:
        """Reads page by page, since the next one may not be there."""
        text = b""
        while len(text) < PAGE:
            size = min(PAGE - address % PAGE, 512)
            part, end, _ = self._memory(thread, address, size).partition(b"\0")
            text, address = text + part, address + size
            if end:
                break
        return os.fsdecode(text)

    def _memory(self, thread: int, address: int, size: int) -> bytes:
        self.places[2], self.places[3] = address, size
        if read_memory(thread, self.places_at, 1, self.places_at + 16, 1, 0) != size:
            raise OSError("the address is not mapped")
        return self.text[:size]  # type: ignore[return-value]


def _command_line(thread: int) -> bytes:
    with open(f"/proc/{thread}/cmdline", "rb") as file:
        return file.read()
