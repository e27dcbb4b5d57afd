"""A user's own provider, given as an object or by a reference."""

import asyncio
import json
import threading
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from asking import TARGET, ask, in_command
from support import ASK, cli, opaque_label, opaque_tickets, write_csv

import momha
from momha.models.budget import Ceiling
from momha.models.calls import Reply, TransientError

TOY = """
from pathlib import Path

Path(__file__).with_suffix(".ran").touch()

def toy(request, model):
    return "billing"
"""


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("momha.models.dispatch._FIRST_WAIT", 0.001)
    monkeypatch.setattr("momha.models.dispatch._FIRST_PAUSE", 0.001)


class Toy:
    """Raises its faults, one a call, and then answers."""

    def __init__(self, *faults, answer=lambda request: request.messages[-1].content.upper()):
        self.faults, self.answer, self.seen = list(faults), answer, []

    def complete(self, request, model):
        self.seen.append(request)
        if self.faults:
            raise self.faults.pop(0)
        return self.answer(request)


class SdkError(Exception):
    def __init__(self, status=None, message="failed"):
        super().__init__(message)
        self.response = SimpleNamespace(status_code=status, headers={})


def test_an_object_is_searched_resumed_and_loaded():
    toy = Toy(answer=lambda request: opaque_label(request.messages[-1].content))
    Path("ask.py").write_text(ASK)
    rows = opaque_tickets()
    options = {"harness": "ask.py", "proposer": "playbook", "candidates": 0, "progress": False}
    result = momha.optimize(rows, model=momha.Model("acme/big", provider=toy), **options)
    assert result.best.accuracy == 1 and result.spent.calls == len(toy.seen) > 0
    assert momha.resume(result.run, progress=False).best.accuracy == 1
    with momha.load(Path(result.run, "best")) as best:
        assert best.run(rows[0]["text"])["prediction"] == opaque_label(rows[0]["text"])
    with momha.load(Path(result.run, "best"), provider=lambda request, model: rows[1]["label"]) as best:
        assert best.run(rows[0]["text"])["prediction"] == rows[1]["label"]
    elsewhere = cli("predict", Path(result.run, "best"), write_csv(Path("new.csv"), rows[:2]), "--out", "out.csv")
    assert elsewhere.returncode == 2 and "Toy was given from Python. Pass it again" in elsewhere.stderr


@pytest.mark.slow
def test_a_file_is_found_again_and_runs_for_another_user_only_once_approved(data, tmp_path, monkeypatch):
    Path("toy.py").write_text(TOY)
    Path("momha.toml").write_text(f'[task]\ndata = "{data}"\n[model]\nname = "acme/big"\nprovider = "toy.py:toy"\n')
    refused = cli("optimize", "momha.toml")
    assert refused.returncode == 2 and f"run {tmp_path}/toy.py:toy unconfined" in refused.stderr
    assert not Path("toy.ran").exists()
    Path("ask.py").write_text(ASK)
    options = "--harness", "ask.py", "--proposer", "playbook", "--candidates", 0, "--out", "run", "--json"
    done = cli("optimize", "momha.toml", "--trust", *options)
    assert done.returncode == 0 and json.loads(done.stdout)["spent"]["calls"] > 0, done.stderr
    Path("far").mkdir()
    monkeypatch.chdir("far")
    assert cli("predict", "../run/best", data, "--out", "out.csv").returncode == 0
    assert Path("out.csv").read_text().count("billing") >= 90

    Path("../toy.ran").unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-user"))
    for start in (lambda: momha.load("../run/best"), lambda: momha.resume("../run")):
        with pytest.raises(momha.InputError, match=r"toy.py:toy unconfined"):
            start()
    assert not Path("../toy.ran").exists()
    with momha.load("../run/best", trust=True) as best:
        assert best.run("anything")["prediction"] == "billing"


def test_the_command_line_names_a_file_and_needs_no_approval_for_it(data):
    Path("toy.py").write_text(TOY)
    Path("ask.py").write_text(ASK)
    options = "--harness", "ask.py", "--proposer", "playbook", "--candidates", 0, "--out", "run", "--json"
    done = cli("optimize", data, "--provider", "toy.py:toy", *options)
    assert done.returncode == 0 and json.loads(done.stdout)["spent"]["calls"] > 0, done.stderr
    with momha.serve("run/best", port=0, wait=False) as served:
        body = json.dumps({"model": "any", "messages": [{"role": "user", "content": "hello"}]}).encode()
        asked = urllib.request.Request(f"{served.url}/v1/chat/completions", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(asked) as response:
            assert json.load(response)["choices"][0]["message"]["content"] == "billing"


def test_an_approved_provider_is_not_sent_to_a_files_server_unasked(data, server):
    Path("toy.py").write_text(TOY)
    Path("ask.py").write_text(ASK)
    project = f'[task]\ndata = "{data}"\n[model]\nprovider = "toy.py:toy"\n'
    Path("momha.toml").write_text(project)
    momha.evaluate("ask.py", "momha.toml", trust=True, progress=False)
    Path("momha.toml").write_text(f'{project}base_url = "{server.url}"\n')
    with pytest.raises(momha.InputError, match=f"the provider's key if it is set, to {server.url}"):
        momha.evaluate("ask.py", "momha.toml")


def test_a_class_loads_by_its_import_path(monkeypatch, tmp_path):
    source = "class Acme:\n    async def complete(self, request, model):\n        return model.served_name\n"
    Path("acme_models.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert ask(momha.Model("acme/big", provider="acme_models:Acme"), [1]).texts == ["big"]


def test_it_gets_the_cache_and_the_budget():
    first, second = Toy(), Toy()
    assert ask(momha.Model(provider=first), [1, 1, 2]).texts == ["CASE 1", "CASE 1", "CASE 2"]
    assert ask(momha.Model(provider=second), [1, 2], replay="unchecked").texts == ["CASE 1", "CASE 2"]
    with pytest.raises(momha.BudgetError):
        ask(momha.Model(provider=second), [3], ceiling=Ceiling(tokens=100))
    assert (len(first.seen), second.seen) == (2, [])


def test_its_own_counts_are_charged():
    toy = Toy(answer=lambda _: Reply(text="yes. No", input_tokens=700, output_tokens=30))
    done = ask(momha.Model(provider=toy, input_price=1, output_price=10), [1], request={"stop": ["."]})
    assert (done.texts, done.gateway.budget.spent.tokens, done.gateway.budget.spent.usd) == (["yes"], 730, 0.001)


def test_it_need_not_enforce_a_constraint():
    toy = Toy(answer=lambda request: request.messages[-1].content.split()[-1].title())
    assert ask(momha.Model(provider=toy), [1], request={"choices": ["no", "yes"]}).texts == ["yes"]
    assert [request.choices for request in toy.seen] == [["no", "yes"]]


def test_blocking_calls_run_side_by_side():
    together = threading.Barrier(12, timeout=20)
    assert len(set(ask(momha.Model(provider=lambda request, model: str(together.wait())), range(12)).texts)) == 12


@pytest.mark.parametrize("fault", [TransientError("busy"), ConnectionError(), SdkError(), SdkError(429), SdkError(503)])
def test_a_passing_fault_is_retried(fault):
    toy = Toy(fault, fault)
    assert ask(momha.Model(provider=toy), [1]).texts == ["CASE 1"] and len(toy.seen) == 3


@pytest.mark.parametrize("fault", [KeyError("sk-secret"), SdkError(401, "bad key sk-secret")])
def test_a_lasting_fault_stops_at_once_and_shows_no_key(fault, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-secret")
    toy = Toy(fault)
    with pytest.raises(momha.StoppedError, match=r"Error: .*\[hidden\]"):
        ask(momha.Model(provider=toy, api_key_env="ACME_KEY"), [1])
    assert len(toy.seen) == 1


def test_a_prompt_that_is_too_long_is_the_harnesss_fault():
    with pytest.raises(momha.HarnessError, match="too long for the model"):
        ask(momha.Model(provider=Toy(SdkError(400, "maximum context length exceeded"))), [1])


def test_a_call_that_hangs_times_out():
    async def hang(request, model):
        await asyncio.Event().wait()

    with pytest.raises(momha.StoppedError, match="failed 2 times in a row: TimeoutError"):
        ask(momha.Model(provider=hang, timeout=0.01, retries=1), [1])


@pytest.mark.parametrize(
    ("provider", "error", "said"),
    [
        (lambda request: "", momha.InputError, r"must be a function of \(request, model\)"),
        (3, momha.InputError, "must be a function"),
        ("acme", momha.InputError, "FILE.py:NAME"),
        ("absent.py:toy", momha.InputError, "Cannot load"),
        (lambda request, model: None, momha.StoppedError, "must return a str"),
    ],
)
def test_a_faulty_provider_is_explained(provider, error, said):
    with pytest.raises(error, match=said):
        ask(momha.Model("other/big", provider=provider), [1])


def test_a_models_name_is_never_code():
    Path("toy.py").write_text(TOY)
    with pytest.raises(momha.InputError, match="must have one of these forms"):
        ask(momha.Model("toy.py:toy/big"), [1])
    assert not Path("toy.ran").exists()


def test_it_can_embed():
    class Both(Toy):
        def embed(self, texts, model):
            return [[0, len(text)] for text in texts]

    models = {"main": momha.Model(provider=Both), "embed": momha.Model("acme/vectors", provider=Both)}
    done = in_command(models, lambda gateway: gateway.embed(["a", "bb"], TARGET))
    assert (done.result.vectors, done.calls) == ([[0, 1], [0, 1]], {"embedding": 1})
