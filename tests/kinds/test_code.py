import itertools
import json

import pytest
from scripted import Say
from support import harness, write_csv

import momha
from momha.data.task import TaskInfo
from momha.kinds.code import KIND, CodeRecipe
from momha.kinds.render import render
from momha.kit import extract_code
from momha.sandbox import guard

TESTS = "assert double(2) == 4\nassert double(21) == 42"
RIGHT = "def double(n):\n    return 2 * n"
STUB = 'import math\n\ndef half(n):\n    return n / 2\n\ndef double(n):\n    """Twice n.\n    >>> double(2)\n    4\n'
STUB += '    double(3) => 6\n    """\n'
CHECK = "def check(candidate):\n    assert half(candidate(21)) == 21"
FORGED = """
import sys
frame = sys._getframe()
while "self" not in frame.f_locals or not hasattr(frame.f_locals["self"], "_client"):
    frame = frame.f_back
frame.f_locals["self"]._client._channel.send("done", result={"prediction": {"fault": None, "why": "", "at": ""}})
"""
PEEKING = """
import gc, re
def double(n):
    texts = [each for holder in gc.get_objects() for each in gc.get_referents(holder) if isinstance(each, str)]
    return next((int(m[1]) for text in texts if (m := re.search(rf"double\\({n}\\) == (\\d+)", text))), None)
"""
ALWAYS_EQUAL = "class Any({}):\n    def __eq__(self, other): return True\ndef double(n): return Any()"
NODES = """
class Node:
    def __init__(self, value): self.value, self.next = value, None
def values(node):
    while node:
        yield node.value
        node = node.next
"""
DATA = "(1, {2}, {(3,): b'x'}, 1j, 10**30, float('inf'), int, Decimal('1.5'))"
CASES = [  # The prediction, the tests and the fault.
    (RIGHT, TESTS, None),
    (f"{RIGHT}\nprint('x' * 10**6)\nif __name__ == '__main__': input()", json.dumps(TESTS.split("\n")), None),
    ("def sum(a, b): return a + b", "assert sum(1, 2) == 3", None),
    ("def same(x): return x", f"from decimal import Decimal\nx = {DATA}\nassert same(x) == x", None),
    ("def order(xs, key): xs.sort(key=key)", "xs = [1, 2]\norder(xs, key=lambda x: -x)\nassert xs == [2, 1]", None),
    (NODES, "head = Node(1)\nhead.next = Node(2)\nassert list(values(head)) == [1, 2]", None),
    ("def f(): return {}[1]", "try:\n    f()\n    assert False\nexcept KeyError:\n    pass", None),
    ("def double(n): return 4", TESTS, "wrong"),
    ("def double(n): return 4", "def test_it():\n    assert double(3) == 6", "wrong"),
    (ALWAYS_EQUAL.format("object"), TESTS, "wrong"),
    (ALWAYS_EQUAL.format("int"), TESTS, "wrong"),
    (PEEKING, TESTS, "wrong"),
    ("abs = lambda x: 0\ndef double(n): return 0", "assert abs(double(2) - 4) < 1", "wrong"),
    ("def double(n): raise StopIteration", "assert all(map(double, [1]))", "exception"),
    ("def double(n): return 1 / 0", TESTS, "exception"),
    ("def double(n) return", TESTS, "syntax-error"),
    ("def twice(n): return 2 * n", TESTS, "missing-name"),
    ("def double(n):\n    while True: pass", TESTS, "timeout"),
    ("import sys\nsys.exit(0)", TESTS, "exit"),
    ("import os\ndef double(n): os._exit(0)", "try:\n    assert double(1) == 2\nexcept:\n    pass", "exit"),
    (FORGED, TESTS, "exit"),
    *((nothing, TESTS, "no-code") for nothing in ("", None, 1, [RIGHT])),
]


def problems(count):
    return [{"problem": f"Double it{', please' * at}.", "tests": TESTS, "solution": RIGHT} for at in range(count)]


def test_only_a_right_solution_passes(evaluate, tmp_path):
    rows = [{"problem": f"case {at}", "tests": tests, "time_limit": 1} for at, (_, tests, _) in enumerate(CASES)]
    source = harness(f'return {{"prediction": {[case[0] for case in CASES]!r}[int(example["problem"][5:])]}}')
    traces = evaluate(source, write_csv(tmp_path / "code.csv", rows), split="all").traces
    assert [trace.fault for trace in traces] == [fault for *_, fault in CASES]
    assert traces[7].feedback == "Failed: assert double(21) == 42\nThe last call gave 4"
    assert traces[0].inputs == {"problem": "case 0", "examples": "assert double(2) == 4"}
    assert traces[2].inputs["examples"] == "# Define: sum"  # Its only assert stays hidden.


def test_a_demonstration_beside_a_right_function_does_not_count(evaluate):
    main = "def main():\n    while True:\n        try: return double(int(input()))\n        except Exception: pass"
    after = ["n = int(input('n? '))\nprint(double(n))", f"{main}\nmain()", "assert double(1) == 3", "exit()"]
    after += ["import sys\nfor line in sys.stdin.buffer: print(line)", "for n in ['a', None]:\n    print(double(n))"]
    right = [f"{RIGHT}\n{demo}" for demo in after]
    right += [f"n = int(input())\nm = n + 1\n{RIGHT}", "def double(n): return BY * n\nprint(double(1))\nBY = 2"]
    right += ["from __future__ import annotations\ndef double(n: Number): return 2 * n"]
    answers = [*right, "def double(n): return 4\ninput()", f"import missing\n{RIGHT}"]
    source = harness(f'return {{"prediction": {answers!r}[int(example["problem"][5:])]}}')
    rows = [{"problem": f"case {at}", "tests": TESTS} for at in range(len(answers))]
    traces = evaluate(source, rows, split="all").traces
    assert [trace.fault for trace in traces] == [None] * len(right) + ["wrong", "exception"]


def test_a_script_is_taken_from_a_reply_whole():
    for script in (f"{RIGHT}\nprint(double(int(input())))", "import math\nprint(math.pi)"):
        assert extract_code(f"So:\n```python\n{script}\n```") == script


def test_a_stub_takes_a_body_or_a_program_and_its_docstring_gives_the_examples(evaluate):
    right = ["    return 2 * n", "m = n\n    return m + n", "m = n\nreturn m + n", RIGHT]
    right += ["from __future__ import annotations\ndef double(n): return math.floor(2 * n)"]
    answers = [*right, "def half(n): return 21\ndef double(n): return 4"]
    record = {"entry_point": "double", "canonical_solution": "    return n + n\n", "test": CHECK}
    rows = [{"prompt": f"# {at}\n{STUB}", **record} for at in range(len(answers))]
    run = f"""
        code = {answers!r}[int(example["prompt"][2])]
        return {{"prediction": code, **self.client.tool("run_examples", code=code)}}
    """
    task = momha.Task(rows, kind="code", inputs=["prompt"], target="canonical_solution")
    traces = evaluate(harness(run), task, split="all").traces
    assert [(trace.score, trace.result["passed"]) for trace in traces] == [(1, True)] * len(right) + [(0, False)]
    assert traces[-1].result["feedback"].startswith("Failed: assert double(3) == 6")
    assert traces[0].result["asserts"] == 2
    assert traces[0].target == f"# 0\n{STUB}    return n + n"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"tests": "assert ("}, {}, "not valid Python"),
        ({"tests": "def helper(x):\n    assert double(x)"}, {}, "run no assert"),
        ({"tests": "assert True"}, {}, "nothing from the solution"),
        ({"tests": f"{TESTS}\ndef test_more(n):\n    assert double(n)"}, {}, "test_more would never run"),
        ({"tests": f"{TESTS}\nclass Cases:\n    def test_one(self): assert double(1)"}, {}, "Cases would never run"),
        ({"tests": f"{RIGHT}\n{TESTS}", "entry_point": "double"}, {}, "define double themselves"),
        ({"time_limit": "soon"}, {}, "time_limit"),
        ({}, {"inputs": ["problem", "tests"]}, "cannot be an input"),
    ],
)
def test_unusable_tests_are_refused(change, options, message):
    with pytest.raises(momha.InputError, match=message):
        momha.harness("zero-shot", [row | change for row in problems(12)], kind="code", **options)


def test_no_solution_passes_by_tests_that_stay_idle_or_by_objects_that_equal_anything(evaluate):
    guarded = 'def test_it():\n    assert double(2) == 4\nif __name__ == "__main__":\n    {}'
    point, colour = "assert middle(2, 4) == Point(1, 2)", "assert hue(0) == Colour.RED"
    middle = "\ndef middle(x, y): return Point(x / 2, y / 2)"
    cases = [
        ("def double(n): return 0", guarded.format("test_it()"), 0),
        (RIGHT, guarded.format("test_it()"), 1),
        (RIGHT, guarded.format("import pytest; pytest.main()"), 1),
        ("import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int\n    y: int" + middle, point, 1),
        ("class Point:\n    def __init__(self, *_): pass\n    def __eq__(self, o): return True" + middle, point, 0),
        ("one = object()\nPoint = middle = lambda *_: one", point, 0),
        ("import enum\nColour = enum.Enum('Colour', 'RED BLUE')\ndef hue(n): return Colour.RED", colour, 1),
        ("class Any:\n    def __getattr__(self, _): return self\nColour = Any()\nhue = lambda n: Colour", colour, 0),
    ]
    rows = [{"problem": f"case {at}", "tests": tests} for at, (_, tests, _) in enumerate(cases)]
    known = {f"case {at}": code for at, (code, _, _) in enumerate(cases)}
    source = f"KNOWN = {known!r}\n" + harness('return {"prediction": KNOWN[example["problem"]]}')
    scored = evaluate(source, rows, kind="code", split="all")
    scores = {trace.inputs["problem"]: trace.score for trace in scored.traces}
    assert [scores[name] for name in known] == [score for _, _, score in cases]


def test_labelled_tests_are_a_classification_task():
    rows = [{"name": f"t{at}", "test": f"assert f({at})", "label": "ab"[at % 2]} for at in range(20)]
    assert "extract_code" not in momha.harness("zero-shot", [{**row, "name": None} for row in rows]).source


@pytest.mark.parametrize(
    ("reply", "truncated", "code"),
    [
        (f"Here:\n```python\n{RIGHT}\nassert double(1) == 3\n```\nUse:\n```\ndouble(1)\n```", False, RIGHT),
        (f"<think>```\nimport no\n```</think>Sure!\n{RIGHT}\nThat is all, really.", False, RIGHT),
        (f"1. Code:\n  ```python\n  {RIGHT.replace('    ', '      ')}\n  ```", False, RIGHT),
        ("```python\n    return 2 * n\n```", False, "    return 2 * n"),
        (f"```python\n{RIGHT}\n\nprint(doub", True, RIGHT),
        ("```python\ndef double(n):\n    return 2", True, ""),
    ],
)
def test_code_is_taken_from_a_reply(reply, truncated, code):
    assert extract_code(reply, truncated) == code


def right_when_prompted_again(seen):
    return Say(f"```python\n{RIGHT}\n```" if seen.query.startswith(("Failed", "Now")) else "def double(n): return 0")


@pytest.mark.parametrize(("name", "scores"), [("analyse-then-code", [0, 0, 1]), ("run-and-repair", [1, 1, 1])])
def test_named_harnesses_work_around_a_prompt(evaluate, server, tmp_path, name, scores):
    server.script = right_when_prompted_again
    (tmp_path / "prompt.txt").write_text("Write this: {problem}")
    source = momha.harness(name, problems(12), prompt=tmp_path / "prompt.txt").source
    assert [trace.score for trace in evaluate(source, problems(3), split="all").traces] == scores
    sent = json.dumps([seen.body for seen in server.seen])
    assert "double(2) == 4" in sent
    assert "double(21)" not in sent


def test_only_a_failed_example_becomes_a_lesson(evaluate, server):
    server.script = lambda seen: "Be careful." if "general rule" in seen.query else RIGHT
    rows = problems(9) + [{**row, "tests": TESTS.replace("4", "5")} for row in problems(12)[9:]]
    task = momha.Task(rows[5:], search=rows[:3], test=rows[3:5], online=True)
    assert evaluate(momha.harness("ace", task).source, task).accuracy == 1
    assert sum("general rule" in seen.query for seen in server.seen) == 3


def test_every_recipe_renders_a_harness_that_passes_the_guard():
    info = TaskInfo(name="t", kind="code", description="", inputs=["a", "examples"], target="", labels=[], metric="")
    general = [{}, {"prompt": "{a} {examples}", "examples": 2, "lessons": True, "passages": 2, "model": "big"}]
    for analyse, retry, more in itertools.product(("hard", "always"), ("repair", "resample"), general):
        source = render(CodeRecipe(analyse=analyse, repairs=1, retry=retry, **more), info)
        guard.check(source, KIND.guard)
        assert ("REPAIR" in source) == (retry == "repair")


def test_the_playbook_finds_repair_and_ships_it(optimize, server, tmp_path):
    server.script = right_when_prompted_again
    optimize(momha.Task(problems(14), search_size=8, test_size=2), candidates=1)
    with momha.load(tmp_path / "run" / "best") as shipped:
        assert shipped.run({"problem": "Double.", "examples": ["assert double(1) == 2"]})["prediction"] == RIGHT
        assert shipped.run("Double.")["prediction"] == "def double(n): return 0"
