"""Proposers read the history and write new harnesses. `protocol` says what one is, and `chain` finds them by name."""

from momha.config.roles import split_chain  # noqa  # moved
from momha.options import COMMAND, NONE  # noqa  # moved
from momha.proposers.protocol import Proposer  # noqa  # moved
