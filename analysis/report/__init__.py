"""The self-contained HTML report that every study fills with its own figures."""
