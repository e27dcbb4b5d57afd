# ruff: noqa
# fmt: off
from momha.sandbox.protocol import Chat  # moved
from momha.sandbox.protocol import Embed  # moved
from momha.sandbox.protocol import UseTool  # moved
from momha.sandbox.protocol import KeptVector  # moved
from momha.sandbox.protocol import _MAY_LEARN  # moved
from momha.sandbox.protocol import _LONG_MESSAGE  # moved
from momha.sandbox.protocol import _MANY_CHOICES  # moved
from momha.sandbox.protocol import _absent  # moved
from momha.sandbox.protocol import Host  # moved
from momha.sandbox.protocol import Program  # moved
from momha.sandbox.protocol import Failure  # moved
from momha.sandbox.protocol import _one_copy  # moved
from momha.sandbox.protocol import Call  # moved
from momha.sandbox.protocol import ToolUse  # moved
from momha.sandbox.protocol import Outcome  # moved
from momha.sandbox.protocol import kept_vector  # moved
from momha.sandbox.protocol import _vector  # moved
from momha.sandbox.protocol import WorkerLostError  # moved
from momha.sandbox.protocol import NodeLostError  # moved
from momha.sandbox.protocol import Learned  # moved
from momha.sandbox.protocol import Sandbox  # moved
from momha.sandbox.protocol import replaying  # moved
