import sys
from importlib import metadata

from dyck_exp.study import DyckStudy
from replab.packaged import main

if __name__ == "__main__":
    if [int(part) for part in metadata.version("torch").split(".")[:2]] < [2, 9]:
        print("error: Dyck-1 needs torch 2.9 or later, for Muon: python -m pip install 'torch>=2.9'", file=sys.stderr)
        sys.exit(2)
    main(DyckStudy())
