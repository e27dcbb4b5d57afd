# ruff: noqa
# fmt: off
from momha.kit.parsing import _WRAPPED  # moved
from momha.kit.parsing import _DEEPEST  # moved
from momha.kit.parsing import _MARKUP  # moved
from momha.kit.parsing import _COLON  # moved
from momha.kit.parsing import _CLAUSE_END  # moved
from momha.kit.parsing import _LONGEST_NAME  # moved
from momha.kit.parsing import layers  # moved
from momha.kit.parsing import plain_label  # moved
from momha.kit.parsing import framed_label  # moved
from momha.kit.parsing import plain_letter  # moved
from momha.kit.parsing import named_parts  # moved
from momha.kit.parsing import plain_json  # moved
from momha.kit.parsing import _label_key  # moved
from momha.kit.parsing import _unmarked  # moved
