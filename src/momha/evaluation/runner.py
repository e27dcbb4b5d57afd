# ruff: noqa
# fmt: off
from momha.evaluation.evaluator import Waves  # moved
from momha.evaluation.evaluator import Evaluation  # moved
from momha.evaluation.evaluator import all_at_once  # moved
from momha.evaluation.evaluator import example_seed  # moved
from momha.evaluation.evaluator import Evaluator  # moved
from momha.evaluation.evaluator import origins_in  # moved
