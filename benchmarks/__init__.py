"""Measurements of speed, memory and resilience. docs/benchmarks.md has the figures."""
