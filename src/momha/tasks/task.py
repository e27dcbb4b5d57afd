# ruff: noqa
# fmt: off
from momha.data.task import Source  # moved
from momha.data.task import Split  # moved
from momha.data.task import OwnFunction  # moved
from momha.data.task import Cost  # moved
from momha.data.task import Probe  # moved
from momha.data.task import Risk  # moved
from momha.data.task import Task  # moved
from momha.data.task import ToolInfo  # moved
from momha.data.task import TaskInfo  # moved
from momha.data.task import Row  # moved
from momha.data.task import content_of  # moved
from momha.data.task import _in_trial  # moved
from momha.data.task import part_of  # moved
from momha.data.task import Dataset  # moved
