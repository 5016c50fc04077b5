"""A top-level name of replab's first release. A wheel also holds this file as `launchers.py` and `analysis.py`."""

from replab.released_names import stand_in

stand_in(__name__)
