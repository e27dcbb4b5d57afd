# ruff: noqa
# fmt: off
from momha.data.conversations import MESSAGES  # moved
from momha.data.conversations import ROLES  # moved
from momha.data.conversations import read_turns  # moved
from momha.data.conversations import role_and_content  # moved
from momha.data.conversations import as_conversation  # moved
from momha.data.conversations import conversation_input  # moved
from momha.data.conversations import split_reply  # moved
from momha.data.conversations import as_transcript  # moved
from momha.data.conversations import by_conversation  # moved
