"""`--ray`. All that starts Ray is in on_ray.py, which runs in a network namespace with only loopback."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray_nodes
from support import ASK, harness, wait_until

import momha
from momha.models.calls import TransientError
from momha.sandbox.protocol import Host, Limits, Program, WorkerLostError
from momha.sandbox.ray import connection
from momha.sandbox.ray.actor import Actor, installed_packages, pack, require_same, unpack, unwrapped
from momha.sandbox.ray.cluster import Cluster, Node, Nodes


@pytest.mark.slow
def test_on_real_clusters():
    if obstacle := ray_nodes.obstacle():
        pytest.skip(obstacle)
    from huggingface_hub import snapshot_download

    from momha.models.providers import fetch_weights

    chat, embed = "HuggingFaceTB/SmolLM2-135M-Instruct", "Xenova/all-MiniLM-L6-v2"
    fetch_weights([momha.Model(f"local/{embed}", task="embed")])  # There is no hub in the namespace.
    snapshot_download(chat, allow_patterns=["model*.safetensors", "*.json", "merges.txt"])
    tests = f'-q -m slow -p no:cacheprovider --basetemp "$HOME/t" "{Path(__file__).parents[1] / "on_ray.py"}"'
    done = ray_nodes.run_isolated(
        ["sh", "-c", f'"$0" -m pytest {tests}', sys.executable],
        {"HF_HOME": os.environ["HF_HOME"], "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def test_importing_momha_does_not_import_ray():
    code = "import sys, momha.api.search, momha.cli; sys.exit('ray' in sys.modules)"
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


class NodeHere(Node):
    """A real actor and sandbox, in this process and without Ray."""

    async def order(self, order, *arguments):
        return unwrapped(unpack(await self.actor.obey(pack((order, arguments)))))

    clean_up = order

    def kill_harness(self):
        process = [*self.actor._harnesses.values()][-1]
        os.killpg(process._leader, signal.SIGKILL)
        wait_until(process._is_gone)


@asynccontextmanager
async def two_nodes():
    nodes = Nodes(NodeHere(name, 1, Actor()) for name in ("first", "second"))
    try:
        async with Cluster(nodes).for_harnesses(Limits(), []) as sandbox:
            yield nodes, sandbox
    finally:
        for node in nodes:
            await node.order("close")


@pytest.mark.skipif(sys.platform != "linux", reason="kills the Linux worker")
def test_copies_that_die_or_differ_repeat_no_tool_use_and_change_no_result(caplog):
    steady = harness('return {"prediction": self.client.tool("a") + self.client.tool("b")}')
    timed = harness('self.client.tool("a", at=time.time())\nreturn {"prediction": 1}', "import time")

    async def scenario():
        async with two_nodes() as (nodes, sandbox):

            async def tool(name, _):
                used.append(name)
                if victims:
                    victims.pop(0).kill_harness()
                return name

            used, victims = [], [nodes[0]] * 2
            async with sandbox.learn(Program(steady, {}, []), Host()) as learned:
                assert (await learned.run({}, 0, Host(tool=tool))).result == {"prediction": "ab"}
                assert used == ["a", "b"] and "keeps dying on first" in caplog.text
                victims = [nodes[1]] * 2
                with pytest.raises(WorkerLostError):
                    await learned.run({}, 0, Host(tool=tool))

            used, victims = [], [nodes[0]]
            async with sandbox.learn(Program(timed, {}, []), Host()) as learned:
                with pytest.raises(momha.StoppedError, match="could act twice"):
                    await learned.run({}, 0, Host(tool=tool))
                assert used == ["a"] and not any(node.lost for node in nodes)

            for shown, differs in (("print(self.x)", 1), ("self.client.note(x=self.x)", 1), ("print('same')", 0)):
                caplog.clear()
                source = harness('return {"prediction": self.x}', "import uuid", f"self.x = uuid.uuid4().hex\n{shown}")
                async with sandbox.learn(Program(source, {}, []), Host()) as learned:
                    outcomes = await asyncio.gather(*(learned.run({}, 0, Host()) for _ in range(2)))
                assert caplog.text.count("went differently on second") == differs
                assert not differs or outcomes[0].result == outcomes[1].result

    asyncio.run(scenario())


def test_a_node_whose_model_fails_twice_in_a_row_is_left_out(caplog):
    works = [False, True, False, False]

    class Flaky(Node):
        async def order(self, order, *_):
            if order == "infer" and self.address == "flaky" and not works.pop(0):
                raise TransientError("it crashed")
            return self.address

    here = SimpleNamespace(model=momha.Model("local/x"), identity=1)
    provider = Cluster(Nodes(Flaky(name, 1, None) for name in ("flaky", "sound"))).provider(here)

    async def ask():
        try:
            return await provider.complete(None, 0)
        except TransientError:
            return "retry"

    assert [asyncio.run(ask()) for _ in range(5)] == ["retry", "flaky", "retry", "sound", "sound"]
    assert "cannot run on flaky" in caplog.text


def test_a_node_needs_the_drivers_packages_but_not_its_installer():
    own = installed_packages()
    theirs = own | {"pip": "0", "another": "1"}
    require_same(own, theirs, "there")
    del theirs["math-verify"]
    with pytest.raises(momha.InputError, match=r"driver's math-verify \S+ \(it has none\), numpy \S+ \(it has 1.0\)\."):
        require_same(own, theirs | {"numpy": "1.0"}, "there")
