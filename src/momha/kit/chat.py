# ruff: noqa
# fmt: off
from momha.kit.templates import _CLOSING  # moved
from momha.kit.templates import chat_messages  # moved
from momha.kit.templates import answerable  # moved
from momha.kit.templates import with_last_query  # moved
from momha.kit.templates import as_shown  # moved
from momha.kit.templates import extended  # moved
from momha.kit.templates import _alternating  # moved
