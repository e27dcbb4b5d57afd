"""What ships: a folder with one harness, and the code that loads it."""
