"""A task as its user states it, and its files as records with named columns."""
