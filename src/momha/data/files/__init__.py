"""Data files as lists of records."""
