# ruff: noqa
# fmt: off
from momha.data.prompts import BARE  # moved
from momha.data.prompts import Prompt  # moved
from momha.data.prompts import names_file  # moved
from momha.data.prompts import read_prompt  # moved
