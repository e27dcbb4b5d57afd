"""The real Claude Code, Codex and opencode pass the proposers' contract, against a scripted server."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4", "opencode-ai@1.19.5"]


def install(prefix):
    """With no install script run, the two native programs are linked by hand."""
    options = ["--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", *options, *PACKAGES], check=True, capture_output=True)
    system = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}[platform.machine()]
    modules, programs = prefix / "node_modules", prefix / "bin"
    programs.mkdir()
    (programs / "claude").symlink_to(modules / f"@anthropic-ai/claude-code-{system}/claude")
    (programs / "codex").symlink_to(modules / "@openai/codex/bin/codex.js")
    (programs / "opencode").symlink_to(modules / f"opencode-{system}/bin/opencode")
    (programs / "node").symlink_to(shutil.which("node"))
    return programs


def test_the_real_programs_in_a_namespace_with_only_loopback(tmp_path):
    isolate = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if not (shutil.which("npm") and shutil.which("ip")) or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("needs npm, ip and a network namespace")
    environment = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
    environment["MOMHA_AGENT_PROGRAMS"] = str(install(tmp_path / "npm"))
    contract = Path(__file__).with_name("test_proposer_contract.py")
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "t", contract]
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *tests, "-k", "Claude or Codex or Opencode"]
    done = subprocess.run([*isolate, *inside], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "12 passed" in done.stdout, done.stdout + done.stderr
