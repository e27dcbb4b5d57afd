"""Judging free text: by a model, or for refusals alone, by a small classifier."""
