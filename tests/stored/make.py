"""Make the fixtures of release 0.4, against the scripted server.

Run it with the Python of a checkout of that release: `OLD/.venv/bin/python tests/stored/make.py OLD [PART...]`.
"""

import gzip
import inspect
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import released
from released import FOLDER_MARK, SEARCHES, STORED, ServerOnFixedPort, error_of, json_of, write_task
from scripted import Fault, ScriptedServer
from support import needs_examples

import momha
import momha.kit

CHECKOUT = Path(sys.argv[1]).resolve()
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
DOCUMENTED = {
    word for page in PAGES for code in re.findall(r"`+([^`]+)`+", page.read_text()) for word in re.findall(r"\w+", code)
}
MODEL = f"--model openai/scripted --base-url http://127.0.0.1:{released.PORT} --input-price 1 --output-price 2"
TASK = "train.jsonl --search search.jsonl --test test.jsonl"
SEARCH = f"optimize {TASK} {MODEL} --proposer playbook --candidates 3 --no-race"
READING = [
    *(f"{query} finished" for query in ("list", "top", "pareto", "show")),
    "diff finished 0 best",
    "trace finished best",
    "trace finished 0 --failed",
    "list unfinished",
    "show by-program 1",
]
WRITING = [
    f"eval own.py {TASK} {MODEL}",
    f"optimize {TASK} {MODEL} --proposer none --out open",
    "check own.py",
    "submit open own.py",
    "finish open",
    "transfer open",
    "export open exported",
    "predict exported test.jsonl --out answers.csv",
]
# Each function's arguments in a call that fails for want of a file, and the command whose flags are its keywords.
CALLS = {
    "optimize": (["gone.csv"], "optimize"),
    "resume": (["gone"], "resume"),
    "evaluate": (["gone.py", "gone.csv"], "eval"),
    "list_candidates": (["gone"], "list"),
    "write_report": (["gone"], "report"),
    "judge_check": (["gone.csv"], "judge-check"),
    "harness": (["zero-shot", "gone.csv"], "harness"),
    "load": (["gone"], "load"),
    "init": (["gone.csv"], "init"),
    "check": (["gone.py"], "check"),
    **{name: (["gone"], name) for name in ("top", "pareto", "show", "trace", "finish", "transfer", "serve")},
    **{name: (["gone", "gone.csv"], name) for name in ("diff", "submit", "export", "predict", "refresh")},
}
LOAD_KEYWORDS = ("concurrency", "max_tokens", "max_cost", "tools", "databases", "base_url", "headers")
RENAMED = {"schema": "json_schema", "also_model": "models"} | {
    name: f"{name}s" for name in ("input", "header", "skill", "tool", "parent")
}


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        yield


def save(name, content):
    text = json.dumps(content, indent=1).replace(os.getcwd(), FOLDER_MARK) + "\n"
    (STORED / name).write_bytes(gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text.encode())


def documented(value):
    """Return a command's JSON without the keys that the docs do not name."""
    if isinstance(value, dict):
        return {key: documented(each) for key, each in value.items() if key in DOCUMENTED}
    return [documented(each) for each in value] if isinstance(value, list) else value


def anonymous(entry):
    if "__pycache__" in entry.name or entry.name.endswith(("report.html", ".lock")):
        return None
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def project():
    """Store three runs, two exports and the cache folder, with what the commands said of them."""
    with scratch_folder(), ServerOnFixedPort(needs_examples) as server:
        write_task("classify")
        result = json_of(f"{SEARCH} --out finished")
        transfer = json_of("transfer finished --model openai/other")
        json_of("export finished shipped")
        json_of("export finished tickets_harness --standalone")
        with momha.load("shipped") as harness:
            predictions = harness.run_many(
                [json.loads(line)["text"] for line in Path("test.jsonl").read_text().splitlines()]
            )
        momha.optimize(
            "train.jsonl",
            **write_task("classify"),
            model="openai/scripted",
            base_url=server.url,
            prompt="prompt.txt",
            proposer="command:cp own.py proposals",
            method="summaries",
            candidates=1,
            out="by-program",
            progress=False,
        )
        last = len(server.seen) + 9
        server.script = lambda seen: needs_examples(seen) if len(server.seen) <= last else Fault(401)
        stopped = released.run_command(
            *f"{SEARCH} --harness own.py --concurrency 1 --out unfinished".split(), "--description", "Sort."
        )
        assert stopped[0] != 0, stopped
        server.script = needs_examples
        read = {line: documented(json_of(line)) for line in READING}
        for file in Path().rglob("*"):
            if file.is_file() and file.suffix in (".json", ".jsonl", ".md", ".txt"):
                file.write_text(file.read_text().replace(os.getcwd(), FOLDER_MARK))
        with tarfile.open(STORED / "project-0.4.tar.gz", "w:gz") as archive:
            for entry in sorted(Path().iterdir()):
                archive.add(entry, filter=anonymous)
        shutil.rmtree("cache")
        written = {line: documented(json_of(line)) for line in WRITING}
        said = {"search": SEARCH, "result": documented(result), "transfer": documented(transfer)}
        save("answers-0.4.json.gz", said | {"predictions": predictions, "reading": read, "writing": written})


def harness_names(name):
    """Return the names that `momha harness` offers for a search's task, where the search is the kind's first."""
    kind, options = SEARCHES[name]
    if name != kind:
        return []
    options = write_task(kind) | {key: options[key] for key in ("corpus", "databases", "rubric") if key in options}
    return error_of("harness", ["?", "train.jsonl"], options).partition(": ")[2].rstrip(".").split(", ")


def requests():
    """Store what the baselines, the playbook's moves and the named harnesses of each kind ask the model."""
    found = {}
    for name in SEARCHES:
        with scratch_folder(), ScriptedServer(None) as server:
            harnesses = harness_names(name)
            candidates, bodies = released.requests_of_search(name, server, harnesses)
            found[name] = {"harnesses": harnesses, "candidates": candidates, "requests": bodies}
            print(name, len(bodies), *candidates)
    save("requests-0.4.json.gz", found)


def flags():
    """Return each command's flags, and whether each takes a value."""
    found = {}
    for section in (CHECKOUT / "docs/cli.md").read_text().split("\n## momha ")[1:]:
        listed = re.findall(r"^  (-\S.*?)(?:  |$)", section.partition("\nOptions:")[2], re.MULTILINE)
        found[section.split()[0]] = {
            flag: not line.split()[-1].startswith("-")
            for line in listed
            for flag in re.findall(r"(?<!\S)--?[a-z][\w-]*", line)
            if flag not in ("-h", "--help")
        }
    return found


def keywords(name, its_flags):
    """Return the keywords that a function takes, each with a value that changes nothing."""
    arguments = CALLS[name][0]
    parameters = list(inspect.signature(getattr(momha, name)).parameters.values())[len(arguments) :]
    named = {each.name: each.default for each in parameters if each.kind != each.VAR_KEYWORD}
    needed = {key: "out.csv" for key, value in named.items() if value is inspect.Parameter.empty}
    if name == "judge_check":
        needed["judge_model"] = "embedded"
    usual = error_of(name, arguments, needed)
    words = [flag.lstrip("-").replace("-", "_") for flag in its_flags if flag not in ("--json", "--failed", "-n")]
    offered = {RENAMED.get(word, word): None for word in words} | named
    taken = {
        key: value
        for key, value in offered.items()
        if key not in needed and error_of(name, arguments, needed | {key: value}) == usual
    }
    return {"arguments": arguments, "needed": needed, "keywords": taken}


def parameters_of(thing):
    return [name for name in inspect.signature(thing).parameters if name in DOCUMENTED]


def interface():
    """Store the commands, flags, names, keywords and examples of the docs."""
    commands = flags()
    kit = {name: getattr(momha.kit, name) for name in dir(momha.kit) if name in DOCUMENTED - {"Any"}}
    examples = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}
    with scratch_folder():
        content = {
            "commands": commands,
            "names": dir(momha),
            "calls": {
                name: keywords(name, commands.get(command, LOAD_KEYWORDS)) for name, (_, command) in CALLS.items()
            },
            "fields": {name: parameters_of(getattr(momha, name)) for name in ("Task", "Model", "Proposal")},
            "kit": {name: parameters_of(thing) for name, thing in kit.items() if callable(thing)},
            "examples": {name: examples[name] for name in ("harnesses.md", "shipping.md", "from-dspy.md")},
        }
        save("interface-0.4.json.gz", content)


if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith(("OPENAI_", "AZURE_", "ANTHROPIC_"))]:
        del os.environ[variable]
    os.environ["no_proxy"] = "127.0.0.1"
    for part in (project, requests, interface):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
