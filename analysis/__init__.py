"""Tables, coverage, statistics, verdicts and the report shell, for any study."""

if __name__ == "analysis":  # In a checkout, this folder is also found under its released name.
    from replab.released_names import alias_top_level

    alias_top_level(__name__)
