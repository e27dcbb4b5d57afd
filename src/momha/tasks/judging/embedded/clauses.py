# ruff: noqa
# fmt: off
from momha.judges.embedded.clauses import Clause  # moved
from momha.judges.embedded.clauses import normalised  # moved
from momha.judges.embedded.clauses import words  # moved
from momha.judges.embedded.clauses import clauses  # moved
