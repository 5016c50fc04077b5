"""Plans, runs, records and mirrors the units of any study."""

if __name__ == "launchers":  # In a checkout, this folder is also found under its released name.
    from replab.released_names import stand_in

    stand_in(__name__)
