"""The report: one HTML file with a study's verdicts, its figures, and the evidence behind them."""
