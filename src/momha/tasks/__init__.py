"""From a Task to its splits: the layout of its files, its rows, near twins, safety rows and benchmarks."""
