# ruff: noqa
# fmt: off
from momha.models.replay import Replay  # moved
from momha.models.replay import Say  # moved
from momha.models.replay import Question  # moved
from momha.models.replay import Replays  # moved
from momha.models.replay import ModelReplays  # moved
from momha.models.replay import how_long  # moved
