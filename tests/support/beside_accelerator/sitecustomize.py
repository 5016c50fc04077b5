"""With this folder on PYTHONPATH, torch has a second kind of device, and autograd starts threads as beside a GPU."""

import builtins
import sys
from pathlib import Path

plain_import = builtins.__import__


def import_and_add_a_device(name, *arguments, **keywords):
    if name.partition(".")[0] != "torch" or "torch" in sys.modules:
        return plain_import(name, *arguments, **keywords)
    builtins.__import__ = plain_import
    import torch

    torch.utils.backend_registration._setup_privateuseone_for_python_backend()
    Path("saw-an-accelerator").touch()
    return plain_import(name, *arguments, **keywords)


builtins.__import__ = import_and_add_a_device
