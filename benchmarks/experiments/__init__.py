"""The experiments that `results.py` runs. Each module has `steps(setting)`, and `tables(setting)` for the page."""
