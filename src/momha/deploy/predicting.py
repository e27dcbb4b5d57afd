# ruff: noqa
# fmt: off
from momha.deploy.predict import predict  # moved
from momha.deploy.predict import NoAnswerError  # moved
from momha.deploy.predict import Predicted  # moved
