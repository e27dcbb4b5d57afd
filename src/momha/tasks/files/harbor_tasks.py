# ruff: noqa
# fmt: off
from momha.data.files.harbor_tasks import INSTRUCTION  # moved
from momha.data.files.harbor_tasks import TASK  # moved
from momha.data.files.harbor_tasks import _CANARY  # moved
from momha.data.files.harbor_tasks import task_folders  # moved
from momha.data.files.harbor_tasks import read_tasks  # moved
from momha.data.files.harbor_tasks import task_digest  # moved
from momha.data.files.harbor_tasks import _file_digest  # moved
