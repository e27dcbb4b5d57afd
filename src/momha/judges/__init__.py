"""Judges of free text: a model, or for refusals alone a small classifier."""
