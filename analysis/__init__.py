"""Tables, coverage, statistics, verdicts and the report shell, for any study."""

if __name__ == "analysis":  # In a checkout, this folder is also found under its released name.
    from replab.released_names import stand_in

    stand_in(__name__)
