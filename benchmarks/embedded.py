"""Compares the embedded model on a real search with the same requests sent one by one in file order.

    .venv/bin/python benchmarks/embedded.py [--model local/...] [--data-dir DIR] [--rows N] [--only choice|writing]

Each search starts with an empty call cache, and its time includes all of momha's own work. Then each distinct request
that it made goes to a fresh server, one at a time: evaluation by evaluation, and within one in the order of the data
file. That server keeps its prompt prefixes too. Both times include loading the model. Run it on a quiet machine.
"""

import argparse
import asyncio
import csv
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import momha
from momha.base.files import cache_folder, read_jsonl
from momha.demo_task import TASK
from momha.errors import HarnessError
from momha.models.budget import Budget, Ceiling, MemoryLedger
from momha.models.gateway import Caller, Gateway
from momha.models.providers import fetch_weights

MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def choice_task(arguments):
    """The demo's search."""
    with TASK.with_name("support_requests.csv").open(newline="") as file:
        texts = [row["request"] for row in csv.DictReader(file)]
    rows = arguments.rows or 24
    return TASK, texts, {"search_size": rows, "test_size": rows, "candidates": arguments.candidates or 3}


def writing_task(arguments):
    """Worked answers to GSM8K's questions."""
    rows = arguments.rows or 24
    problems = read_jsonl(arguments.data_dir / "gsm8k" / "train.jsonl")[: max(200, 4 * rows)]
    examples = [{"question": row["question"], "answer": row["answer"].rpartition("#### ")[2]} for row in problems]
    sizes = {"search_size": rows, "test_size": rows, "candidates": arguments.candidates or 1}
    return examples, [row["question"] for row in examples], {"kind": "math", "target": "answer", **sizes}


def search(task, model, options):
    """The seconds that it took, and each distinct request with its caller."""
    asked, chat = {}, Gateway.chat

    async def recording(gateway, request, caller):
        sample = caller.sample if request.temperature else ""
        asked.setdefault((request.model_dump_json(), caller.trial, sample), (request, caller))
        return await chat(gateway, request, caller)

    began = time.perf_counter()
    with patch.object(Gateway, "chat", recording):
        momha.optimize(task, model=model, proposer="playbook", out="run", progress=False, **options)
    return time.perf_counter() - began, list(asked.values())


def in_file_order(asked, texts):
    evaluations = list(dict.fromkeys(caller.purpose for _, caller in asked))

    def place(call):
        prompt = "\n".join(message.content for message in call[0].messages)
        row = max(range(len(texts)), key=lambda at: prompt.rfind(texts[at]))  # Examples come before the query.
        return evaluations.index(call[1].purpose), row

    return sorted(asked, key=place)


async def one_by_one(model, asked):
    began = time.perf_counter()
    async with Gateway({"main": model}, Budget(MemoryLedger(), Ceiling()), 1, cached=False) as gateway:
        for request, caller in asked:
            try:
                await gateway.chat(request, Caller("one by one", trial=caller.trial, sample=caller.sample))
            except HarnessError:  # The search met the same.
                continue
    return time.perf_counter() - began


def measure(title, model, task, texts, options):
    weights = cache_folder() / "models"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        hub = os.environ.get("HF_HOME") or str(cache_folder().parent / "huggingface")
        with patch.dict(os.environ, XDG_CACHE_HOME=folder, XDG_STATE_HOME=folder, XDG_DATA_HOME=folder, HF_HOME=hub):
            (cache_folder() / "models").symlink_to(weights)
            together, asked = search(task, model, options)
            alone = asyncio.run(one_by_one(model, in_file_order(asked, texts)))
        os.chdir(weights)
    print(
        f"{title:<8}{len(asked):5} requests   search {together:6.1f} s ({len(asked) / together:5.2f}/s)   "
        f"one by one {alone:6.1f} s ({len(asked) / alone:5.2f}/s)   {alone / together:.2f} times",
        flush=True,
    )


def main():
    tasks = {"choice": choice_task, "writing": writing_task}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("MOMHA_DATA"), help="holds gsm8k/train.jsonl")
    parser.add_argument("--rows", type=int, help="in the search split, and in the test split")
    parser.add_argument("--candidates", type=int)
    parser.add_argument("--only", choices=tasks)
    arguments = parser.parse_args()
    if arguments.only != "choice" and not arguments.data_dir:
        parser.error("the writing task needs --data-dir or MOMHA_DATA")
    chosen = {title: make(arguments) for title, make in tasks.items() if arguments.only in (None, title)}
    model = momha.Model(arguments.model)
    fetch_weights([model])
    (cache_folder() / "models").mkdir(exist_ok=True)
    for title, task in chosen.items():
        measure(title, model, *task)


if __name__ == "__main__":
    main()
