"""The command line. Printing results and choosing exit codes happen here, and nowhere below."""
