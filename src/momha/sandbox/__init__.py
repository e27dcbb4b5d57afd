"""Confining code that nobody has read: harnesses on Linux, macOS or Ray's nodes, and outside programs."""
