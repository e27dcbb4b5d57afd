"""The Python entry points. The command line is a thin layer on them."""
