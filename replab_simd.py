"""A top-level name of replab's first release. A wheel also holds this file as `launchers.py` and `analysis.py`."""

from replab.released_names import alias_top_level

alias_top_level(__name__)
