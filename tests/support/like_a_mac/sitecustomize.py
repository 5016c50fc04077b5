"""With this folder on PYTHONPATH and PATH, replab takes the machine for a Mac. Libraries still see Linux."""

import os
import sys
from importlib.machinery import SourceFileLoader


class Darwin:
    platform = "darwin"

    def __init__(self, module):
        vars(self)["module"] = module

    def __getattr__(self, name):
        return getattr(self.module, name)

    def __setattr__(self, name, value):
        setattr(self.module, name, value)

    def system(self):
        return "Darwin"


def exec_module(loader, module, plain=SourceFileLoader.exec_module):
    plain(loader, module)
    for name in ("sys", "platform") if module.__name__.startswith("replab.") else ():
        if name in sys.modules and vars(module).get(name) is sys.modules[name]:
            setattr(module, name, Darwin(sys.modules[name]))


def without_proc(function):
    def call(path, *arguments, **options):
        if str(path).startswith(("/proc/", "/sys/")) and not str(path).startswith("/proc/replab"):
            caller = sys._getframe(1)
            while caller.f_globals.get("__name__") in ("pathlib", "genericpath"):
                caller = caller.f_back
            if caller.f_globals.get("__name__", "").startswith("replab."):
                raise FileNotFoundError(2, "a Mac has no such file", str(path))
        return function(path, *arguments, **options)

    return call


def hide_proc():
    import pathlib

    for name in ("open", "stat"):
        setattr(pathlib.Path, name, without_proc(getattr(pathlib.Path, name)))


SourceFileLoader.exec_module = exec_module
hide_proc()
del os.sched_getaffinity, os.waitid
