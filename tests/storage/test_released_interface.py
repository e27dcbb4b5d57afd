"""Every command, flag, JSON key, key of momha.toml, Python name and example in the docs of release 0.4 still works."""

import inspect
import re
import shutil
import sys
from pathlib import Path

import pytest
from released import STORED, differences, error_of, json_of, run_command, stored, write_task
from support import needs_examples, tickets, write_csv

import momha
import momha.kit

DOCUMENTED = stored("interface")


@pytest.mark.parametrize("command", DOCUMENTED["commands"])
def test_a_command_takes_its_flags(command):
    words = []
    for flag, takes_value in DOCUMENTED["commands"][command].items():
        words += [flag, "1"] if takes_value else [flag]
    assert run_command(command, *words, "--help")[0] == 0
    assert run_command(command, "--no-such-flag", "--help")[0] == 2


def test_the_commands_that_write_give_their_json_keys(server):
    write_task("classify")
    server.script = needs_examples
    for line, before in stored("answers")["writing"].items():
        now = json_of(re.sub(r"http://\S+", server.url, line))
        assert differences(before, now, keys_only=True) == [], line


def test_the_python_names_and_their_parameters():
    assert [name for name in DOCUMENTED["names"] if not hasattr(momha, name)] == []
    for module, part in ((momha, "fields"), (momha.kit, "kit")):
        for name, parameters in DOCUMENTED[part].items():
            thing = getattr(module, name)
            known = {*inspect.signature(thing).parameters, *getattr(thing, "model_fields", ())}
            assert set(parameters) <= known, name


@pytest.mark.parametrize("name", DOCUMENTED["calls"])
def test_a_function_takes_its_keywords(name):
    """With each of them at its default, the call fails for the same missing file as with none."""
    call = DOCUMENTED["calls"][name]
    usual = error_of(name, call["arguments"], call["needed"])
    assert error_of(name, call["arguments"], call["needed"] | call["keywords"]) == usual
    assert re.search("gone|no run|not a run|workspace", usual)


def test_the_keys_of_the_project_file():
    write_task("classify")
    shutil.copy(STORED / "every-key.toml", "momha.toml")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOMHA_TRUST", "1")
        assert "Answer this, briefly" in momha.harness("zero-shot", "momha.toml").source


def test_the_examples(server, data, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.syspath_prepend(Path.cwd())
    server.script = lambda seen: (
        "billing" if "charged" in seen.query else needs_examples(seen) if "case" in seen.query else "shipping"
    )
    examples = DOCUMENTED["examples"]
    Path("harness.py").write_text(examples["harnesses.md"][0])
    momha.optimize(
        data,
        model="openai/scripted",
        harness="harness.py",
        candidates=0,
        test_size=6,
        search_size=6,
        out="run",
        progress=False,
    )
    momha.export("run", "shipped")
    momha.export("run", "tickets_harness", standalone=True)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    try:
        for source in examples["shipping.md"]:
            exec(source, {})
    finally:
        for name in [name for name in sys.modules if name.startswith("tickets_harness")]:
            del sys.modules[name]
    printed = capsys.readouterr().out.splitlines()
    assert printed[0] == printed[2] == "billing" and printed[1].count("'prediction'") == 2

    write_csv("requests.csv", [{"request": row["text"], "queue": row["label"]} for row in tickets(30)])
    exec(examples["from-dspy.md"][0], {})
    assert re.fullmatch(r"\w+ [\d.]+ [\d.]+\n", capsys.readouterr().out)
