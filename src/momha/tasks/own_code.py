# ruff: noqa
# fmt: off
from momha.data.user_code import refer_to  # moved
from momha.data.user_code import describe_tool  # moved
from momha.data.user_code import supply  # moved
from momha.data.user_code import references  # moved
from momha.data.user_code import files_to_run  # moved
from momha.data.user_code import find_all  # moved
from momha.data.user_code import fingerprint  # moved
from momha.data.user_code import find  # moved
from momha.base.plugins import absolute  # moved
from momha.base.plugins import call  # moved
