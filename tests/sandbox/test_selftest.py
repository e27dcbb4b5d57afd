"""A run is refused wherever confinement cannot be shown to work."""

import sys

import pytest
from support import ASK, harness

import momha
from momha.sandbox import host, macos, setup


@pytest.mark.skipif(sys.platform != "linux", reason="switches off parts of Linux's confinement")
@pytest.mark.parametrize(
    ("sabotage", "leak"),
    [
        ("landlock.restrict = lambda rules: None", "read a file"),
        ("seccomp.Filter.install = lambda self: None", "use UDP"),
        ("landlock._CREATE_RULESET = 9999", "Landlock is not available"),
    ],
)
def test_a_missing_layer_refuses_the_run(evaluate, server, monkeypatch, sabotage, leak):
    patch = f"from momha.sandbox.worker import landlock, seccomp; {sabotage}; importlib.import_module"
    monkeypatch.setattr(setup, "_BOOT", setup._BOOT.replace("importlib.import_module", patch))
    with pytest.raises(momha.InputError, match=f"self-test failed.*{leak}"):
        evaluate(ASK)
    assert server.seen == []


def test_other_systems_are_pointed_to_wsl_or_docker(evaluate, monkeypatch):
    monkeypatch.setattr(host, "sys", type("FakeSys", (), {"platform": "win32"}))
    with pytest.raises(momha.InputError, match="WSL 2 and Docker"):
        evaluate(ASK)


@pytest.fixture
def macos_without_a_sandbox(tmp_path, monkeypatch):
    """The macOS worker, behind a `sandbox-exec` that only skips its own options."""
    stand_in = tmp_path / "sandbox-exec"
    stand_in.write_text('#!/bin/sh\nwhile [ "$1" = -p ] || [ "$1" = -D ]; do shift 2; done\nexec "$@"\n')
    stand_in.chmod(0o755)
    monkeypatch.setattr(macos, "SANDBOX_EXEC", str(stand_in))
    monkeypatch.setattr(host, "sys", type("FakeSys", (), {"platform": "darwin"}))


def test_the_macos_worker_is_behind_the_self_test(evaluate, macos_without_a_sandbox):
    with pytest.raises(momha.InputError, match=r"self-test failed.*read a file"):
        evaluate(ASK)


def test_the_macos_worker_pays_for_learn_once(evaluate, server, macos_without_a_sandbox, monkeypatch):
    async def no_leak(*_):
        return None

    monkeypatch.setattr(host, "_find_leak", no_leak)
    learn = "self.client.chat('case 7', temperature=1)"
    scored = evaluate(harness('return {"prediction": self.client.chat(example["text"]).text}', learn=learn))
    assert (scored.accuracy, len(server.seen)) == (1, 1 + 3)
