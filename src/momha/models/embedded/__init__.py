"""Weights, conversion and the llama.cpp server behind `local/` models."""
