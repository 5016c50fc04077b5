"""A figure is described once. The report draws the description with plotly.js, and `pdf.py` with matplotlib."""
