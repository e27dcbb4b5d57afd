"""Times `load`, `predict` and `serve` against a scripted server that answers at once.

    .venv/bin/python benchmarks/serving.py [--quick]

The server's replies say nothing about quality. Run it on a quiet machine.
"""

import asyncio
import csv
import json
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import openai
from aiohttp import web
from speed import HARNESS

import momha

QUICK = "--quick" in sys.argv
REQUESTS, CLIENTS = (64, 64) if QUICK else (2000, 64)
SIZES = (100,) if QUICK else (100, 20_000)
RETRIEVING = """
from momha.kit import Index

class Harness:
    def __init__(self, client, config=None):
        self.client = client

    def learn(self, examples):
        self.index = Index(examples)

    def run(self, example):
        shown = "\\n".join(f"{row['text']}: {row['target']}" for row in self.index.nearest(example, 3))
        return {"prediction": self.client.chat(f"{shown}\\n{example['text']}:").text}
"""


def scripted(listener):
    choice = {"message": {"content": "label0"}, "finish_reason": "stop"}
    reply = {"choices": [choice], "usage": {"prompt_tokens": 30, "completion_tokens": 2}}

    async def answer(request):
        await request.read()
        return web.json_response(reply)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None, access_log=None)


def rows(count):
    return [{"text": f"word{n % 97} word{n % 89} about case {n}", "label": f"label{n % 5}"} for n in range(count)]


def export(name, source, train, url):
    Path("given.py").write_text(source)
    options = {"harness": "given.py", "proposer": "none", "search_size": 10, "test_size": 10, "progress": False}
    momha.optimize(rows(train + 20), model="openai/scripted", base_url=url, out=f"{name}-run", **options)
    return momha.export(f"{name}-run", name).folder


@contextmanager
def timed(title, count=0):
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    print(f"{title}: {seconds:.2f} s" + (f", {count / seconds:,.0f} a second" if count else ""), flush=True)


def median_ms(call):
    times = []
    for number in range(REQUESTS):
        began = time.perf_counter()
        call(f"case {number}")
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def through_the_sdk(url):
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        create = client.chat.completions.create
        return median_ms(lambda text: create(model="m", messages=[{"role": "user", "content": text}]))


async def errors_under_load(url):
    async def client(name):
        errors = 0
        async with aiohttp.ClientSession() as session:
            for number in range(REQUESTS // CLIENTS):
                body = {"messages": [{"role": "user", "content": f"case {name} {number}"}]}
                async with session.post(f"{url}/chat/completions", json=body) as response:
                    errors += "label0" not in await response.text()
        return errors

    return sum(await asyncio.gather(*map(client, range(CLIENTS))))


def measure_serving(folder, model_url):
    direct = through_the_sdk(model_url)
    line = [sys.executable, "-m", "momha", "serve", folder, "--port", "0", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"] + "/v1"
            served = through_the_sdk(url)
            print(f"serve {folder}: {served:.2f} ms a request, {served - direct:.2f} ms more than the model alone")
            with timed(f"serve {folder}, {CLIENTS} clients at once", REQUESTS // CLIENTS * CLIENTS):
                errors = asyncio.run(errors_under_load(url))
            print(f"  errors: {errors}")
        finally:
            process.terminate()


def measure(url):
    plain = export("one-call", HARNESS, 30, url)
    retrieving = [export(f"retrieval-{size}", RETRIEVING, size, url) for size in SIZES]
    for folder in (plain, *retrieving):
        for confined in (True, False):
            with timed(f"load {folder}, confined={confined}"):
                harness = momha.load(folder, confined=confined)
            with harness:
                print(f"  run: {median_ms(harness.run):.2f} ms")
    for size in SIZES:
        with open(f"{size}.csv", "w", newline="") as file:
            csv.writer(file).writerows([["text"], *([f"row {number} of {size}"] for number in range(size))])
        with timed(f"predict, {size:,} rows", size):
            assert momha.predict(plain, f"{size}.csv", f"{size}-out.csv", progress=False).failed == 0
    for folder in (plain, retrieving[-1]):
        measure_serving(folder, url)


def main():
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    server = multiprocessing.Process(target=scripted, args=(listener,), daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(XDG_CACHE_HOME=folder, no_proxy="127.0.0.1", OPENAI_API_KEY="none", MOMHA_SERVE_TOKEN="")
        try:
            measure(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
