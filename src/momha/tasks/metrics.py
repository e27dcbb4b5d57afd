# ruff: noqa
# fmt: off
from momha.kinds.metrics import Marks  # moved
from momha.kinds.metrics import Metric  # moved
from momha.kinds.metrics import to_marks  # moved
from momha.kinds.metrics import extremes  # moved
from momha.kinds.metrics import mean_score  # moved
from momha.kinds.metrics import exact_share  # moved
from momha.kinds.metrics import micro_f1  # moved
from momha.kinds.metrics import balanced_accuracy  # moved
from momha.kinds.metrics import harmonic_mean  # moved
from momha.kinds.metrics import macro_f1  # moved
from momha.kinds.metrics import stakes  # moved
from momha.kinds.metrics import swings  # moved
