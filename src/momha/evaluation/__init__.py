"""Running a harness over examples, the gates before that, and what the scores mean."""
