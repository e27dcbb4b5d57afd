"""What makes the benchmarks' comparison with the peers fair: the meter, and the peers' isolation."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest
from aiohttp.test_utils import TestClient, TestServer
from scripted import PROMPT_TOKENS, REPLY_TOKENS, Fault, ScriptedServer

import momha
from momha.config import Config

CALL = PROMPT_TOKENS + REPLY_TOKENS


def test_the_meter_counts_cached_calls_keeps_the_budget_and_hides_test_rows(experiment, tmp_path):
    rows = [{"text": f"message {number}", "label": "ab"[number % 2]} for number in range(90)]
    dataset = Config.of(momha.Task(data=rows), {}).dataset()

    async def use(setting):
        metered = experiment("peer_process").metered(setting, dataset, tmp_path / "calls.jsonl", 200, 3 * CALL + 1)
        async with metered as meter, TestClient(TestServer(meter.application())) as client:

            async def ask(model, text):
                body = {"model": model, "messages": [{"role": "user", "content": text}], "temperature": 1}
                return (await client.post("/v1/chat/completions", json=body)).status

            async def score(row):
                answer = await client.post("/v1/score", json={"rows": [row.id], "predictions": [row.target]})
                return (await answer.json()).get("metric")

            assert await ask("unknown", "hello") == 400 and not meter.fault.done()
            assert await ask("target", "broken") == 400 and meter.fault.done()
            statuses = [await ask(model, "hello") for model in ("target.0", "target.1", "reflection", "target.1")]
            assert statuses == [200, 200, 200, 400] and meter.exhausted
            assert meter.tokens == {"target": 2 * CALL, "reflection": CALL}
            assert meter.by_example["0"] == meter.by_example["1"] == CALL
            assert [await score(part[0]) for part in (dataset.train, dataset.search, dataset.test)] == [1, 1, None]

    with ScriptedServer(lambda seen: Fault(401) if seen.query == "broken" else "a") as server:
        setting = experiment("setting").Setting(tmp_path, tmp_path, "openai/small", "openai/large", server.url)
        asyncio.run(use(setting))
    assert [(seen.body["model"], seen.body["temperature"]) for seen in server.answered] == [("small", 0), ("large", 1)]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_an_isolated_program_has_only_loopback_and_none_of_our_files_or_variables(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("A_KEY", "secret")
    home, answers = tmp_path / "home", tmp_path / "answers"
    home.mkdir()
    answers.touch()
    look = f"[socket.if_nameindex(), os.path.exists({str(answers)!r}), os.getenv('A_KEY')]"
    command = [sys.executable, "-c", f"import json, os, socket; print(json.dumps({look}))"]
    said = subprocess.check_output(experiment("peer_install").isolated(command, home, [sys.prefix]))
    assert json.loads(said) == [[[1, "lo"]], False, None]
