"""Maths and SQL need their extras, and nothing else does."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import momha

HIDDEN = ("math_verify", "sympy", "sqlglot")


@pytest.mark.parametrize(
    ("extra", "row", "options"),
    [
        ("math", {"answer": "\\boxed{2}"}, {}),
        ("sql", {"query": "SELECT a FROM t"}, {"databases": "t.db"}),
    ],
)
def test_a_missing_extra_is_named_before_any_call(extra, row, options, optimize, server, monkeypatch):
    for module in HIDDEN:
        monkeypatch.setitem(sys.modules, module, None)
    with closing(sqlite3.connect("t.db")) as database:
        database.execute("CREATE TABLE t (a)")
    with pytest.raises(momha.InputError, match=f"needs the extra '{extra}'"):
        optimize([{"question": f"Question {n}?", **row} for n in range(20)], kind=extra, **options)
    assert not server.seen


def test_inferring_a_kind_and_shipping_need_no_extra(data, server):
    program = f"""
import sys
sys.modules.update(dict.fromkeys({HIDDEN}))
import momha
momha.optimize({str(data)!r}, model="openai/scripted", base_url={server.url!r}, candidates=0, out="run")
momha.export("run", "shipped")
with momha.load("shipped") as shipped:
    print(shipped("case 3")["prediction"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=280)
    assert done.stdout == "billing\n", done.stderr
