# ruff: noqa
# fmt: off
from momha.kinds.terminal.harbor import REGISTRY  # moved
from momha.kinds.terminal.harbor import BUBBLEWRAP  # moved
from momha.kinds.terminal.harbor import TRUST  # moved
from momha.kinds.terminal.harbor import PACKAGES  # moved
from momha.kinds.terminal.harbor import default_environment  # moved
from momha.kinds.terminal.harbor import bridge  # moved
from momha.kinds.terminal.harbor import as_line  # moved
from momha.kinds.terminal.harbor import last_words  # moved
from momha.kinds.terminal.harbor import check  # moved
from momha.kinds.terminal.harbor import download  # moved
