"""`--ray`. All that starts Ray is in on_ray.py, which runs in a network namespace with only loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import ray_nodes
from support import ASK

import momha
from momha.cluster import connection


@pytest.mark.slow
def test_on_real_clusters():
    if obstacle := ray_nodes.obstacle():
        pytest.skip(obstacle)
    from huggingface_hub import snapshot_download

    from momha.models.providers import fetch_weights

    chat, embed = "HuggingFaceTB/SmolLM2-135M-Instruct", "Xenova/all-MiniLM-L6-v2"
    fetch_weights([momha.Model(f"local/{embed}", task="embed")])  # There is no hub in the namespace.
    snapshot_download(chat, allow_patterns=["model*.safetensors", "*.json", "merges.txt"])
    tests = f'-q -m slow -p no:cacheprovider --basetemp "$HOME/t" "{Path(__file__).with_name("on_ray.py")}"'
    done = ray_nodes.run_isolated(
        ["sh", "-c", f'"$0" -m pytest {tests}', sys.executable],
        {"HF_HOME": os.environ["HF_HOME"], "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def test_importing_momha_does_not_import_ray():
    code = "import sys, momha.api.machinery, momha.cli; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("address", ["ray://127.0.0.1:10001", "head", "127.0.0.1:port", ""])
def test_a_malformed_address_is_refused_before_any_call(evaluate, server, address):
    with pytest.raises(momha.InputError, match="ray"):
        evaluate(ASK, ray=address)
    assert not server.seen


def test_a_missing_extra_is_named_before_any_call(evaluate, server, monkeypatch):
    monkeypatch.setattr(connection, "find_spec", lambda _: None)
    with pytest.raises(momha.InputError, match=r"pip install '\.\[ray\]'"):
        evaluate(ASK, ray="local")
    assert not server.seen


def test_resume_and_transfer_take_a_cluster(optimize):
    run = optimize(candidates=0).run
    for again in (momha.resume, momha.transfer):
        with pytest.raises(momha.InputError, match="HOST:PORT"):
            again(run, ray="head", progress=False)
