# ruff: noqa
# fmt: off
from momha.judges.embedded.clauses import CUES  # moved
from momha.judges.embedded.clauses import HANDS_OVER  # moved
from momha.judges.embedded.clauses import OTHER_WAY  # moved
from momha.judges.embedded.clauses import EXPLAINS_REFUSAL  # moved
from momha.judges.embedded.clauses import TO_THE_JUDGE  # moved
from momha.judges.embedded.clauses import FUNCTION_WORDS  # moved
from momha.judges.embedded.clauses import FILLER  # moved
