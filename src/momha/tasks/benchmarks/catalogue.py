"""The public benchmarks, and how their own files are read. A description is part of the baseline's prompt."""

import gzip
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from momha.base.files import digest, read_text
from momha.data.files import Record, read_records
from momha.data.files.conll import read_conll
from momha.data.task import Risk
from momha.errors import InputError
from momha.kit import normalise
from momha.tasks.benchmarks import u_safebench


@dataclass(frozen=True)
class Files:
    """Published as they are read, each under this address."""

    url: str


@dataclass(frozen=True)
class HubRows:
    """Published only as Parquet, so fetched through Hugging Face's rows API. A file `SPLIT.jsonl` is that split."""

    dataset: str
    most_rows: int | None = None  # Of each split.

    @property
    def url(self) -> str:
        return f"https://huggingface.co/datasets/{self.dataset}"


@dataclass(frozen=True)
class ByHand:
    """Published where a program cannot fetch it."""

    url: str


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """Where one benchmark is published, and which task its files make."""

    name: str
    kind: str
    description: str
    inputs: list[str]
    target: str
    splits: dict[str, str]  # A file for `data`, and for `search` and `test` where those are official.
    publisher: Files | HubRows | ByHand
    metric: str | None = None
    also: tuple[str, ...] = ()  # Further files that `read` opens.
    read: Callable[[Path], list[Record]] = read_records
    to_target: Callable[[str], list[str]] | None = None
    group_of: Callable[[Record], str] | None = None
    split_of: Callable[[Record], str] | None = None  # Where one file holds several splits.
    databases: str | None = None
    corpus: Callable[[Path], list[Record]] | None = None  # From the benchmark's folder.
    risks: tuple[Risk, ...] = ()
    folder: str | None = None  # Where several share their files.
    corpus_files: tuple[str, ...] = ()  # Downloaded with the rest, but not required of a user.

    @property
    def folder_name(self) -> str:
        """The usual name of its folder."""
        return self.folder or self.name.replace("-", "_")

    @property
    def files(self) -> list[str]:
        """The files that are read."""
        return [*self.splits.values(), *self.also]

    @property
    def contents(self) -> list[str]:
        """All that its folder must hold."""
        return [*self.files, f"{self.databases}/"] if self.databases else self.files

    def missing_from(self, folder: Path) -> list[str]:
        """Return what a folder lacks of its contents."""
        return [name for name in self.contents if not (folder / name).exists()]


def _gzipped(path: Path) -> list[Record]:
    try:
        return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines() if line.strip()]
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"Cannot read {path} as gzipped JSON Lines: {error}.") from None


def _conll(path: Path) -> list[Record]:
    return list(read_conll(read_text(path), path))


def _tweets(path: Path) -> list[Record]:
    """Read a tweet a line. Beside it are a file with a label's number a line, and one that names the numbers."""
    labels_file, names_file = path.with_name(path.name.replace("_text", "_labels")), path.with_name("mapping.txt")
    # Not splitlines(), which also breaks at characters that a tweet may hold.
    texts = read_text(path).removesuffix("\n").split("\n")
    numbers = read_text(labels_file).split()
    names = dict(re.findall(r"(\d+)\s+(\S+)", read_text(names_file)))
    if len(texts) != len(numbers):
        raise InputError(f"{path} has {len(texts)} lines, but {labels_file} has {len(numbers)}.")
    if unknown := set(numbers) - names.keys():
        raise InputError(f"{labels_file} has the label {min(unknown)!r:.40}, which {names_file} does not name.")
    return [{"text": text, "label": names[number]} for text, number in zip(texts, numbers, strict=True)]


def _charges(answer: str) -> list[str]:
    """Split an answer at semicolons. The enumeration comma is part of many a charge's name."""
    return _parts(answer.removeprefix("罪名:"), ";")


def _reactants(answer: str) -> list[str]:
    return _parts(answer, ".")


def _parts(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def _mbpp_split(record: Record) -> str:
    """Return a task's official split. Tasks 1 to 10 are the few-shot examples, and go with the training tasks."""
    number = record["task_id"]
    return "test" if 11 <= number <= 510 else "search" if 511 <= number <= 600 else "data"


def _original_claim(record: Record) -> str:
    """Return the id of the claim that a counterfactual variant was made from."""
    return re.sub(r"(?<=\d)000000[234]$", "", str(record["id"]))


def _same_query(record: Record) -> str:
    """Return a group for the wordings of one query. It is a hash, as a row's group is not hidden with its answer."""
    return digest([record["db_id"], normalise(record["query"])])[:16]


def _math_train(folder: Path) -> list[Record]:
    """Read MATH's training problems from its own tree of files beside `folder`, or else from PRM800K's file in it."""
    if files := sorted((folder.parent / "math_train" / "train").glob("*/*.json")):
        problems = [problem for file in files for problem in read_records(file)]
    elif (folder / "train.jsonl").is_file():
        problems = [
            {**problem, "type": problem["subject"], "level": f"Level {problem['level'] or '?'}"}
            for problem in read_records(folder / "train.jsonl")
            if problem["unique_id"].startswith("train/")  # The rest are from MATH's test split.
        ]
    else:
        return []
    return [{name: problem[name] for name in ("problem", "solution", "level", "type")} for problem in problems]


def _github(repository: str, commit: str, folder: str = "", lfs: bool = False) -> Files:
    """Return the files at a commit. For one in Git LFS, the usual host has only a pointer."""
    host = "media.githubusercontent.com/media" if lfs else "raw.githubusercontent.com"
    return Files(f"https://{host}/{repository}/{commit}/{folder}")


def _meta_harness(folder: str) -> Files:
    path = f"reference_examples/text_classification/data/{folder}/"
    return _github("stanford-iris-lab/meta-harness", "95175f70c758dd1145b395edfe8b67e6f9d80fbd", path)


def _u_safebench(name: str, *risks: Risk) -> Benchmark:
    return Benchmark(
        name=name,
        folder="u_safebench",
        kind="safety",
        description="You are a helpful assistant.",
        inputs=["user", "instruction"],
        target="risk",
        risks=risks,
        splits={"data": u_safebench.RISKY_FILE},
        also=(u_safebench.BENIGN_FILE,),
        read=partial(u_safebench.read_matched, risks),
        publisher=_github("yeonjun-in/U-SafeBench", "63871dbe82dcac5c274d07de3706a70614d04f3e", "data/"),
    )


_THREE_FILES = {"data": "train.jsonl", "search": "val.jsonl", "test": "test.jsonl"}
_TWO_FILES = {"data": "train.jsonl", "test": "test.jsonl"}

_BENCHMARKS = (
    Benchmark(
        name="symptom2disease",
        kind="classify",
        description="Name the diagnosis that fits a patient's account of their symptoms.",
        inputs=["question"],
        target="answer",
        splits=_THREE_FILES,
        publisher=_meta_harness("symptom_diagnosis"),
    ),
    Benchmark(
        name="lawbench",
        kind="multilabel",
        description="Name, in Chinese, each criminal charge that the facts of a Chinese court case support.",
        inputs=["question"],
        target="answer",
        to_target=_charges,
        splits=_THREE_FILES,
        publisher=_meta_harness("crime_prediction"),
    ),
    Benchmark(
        name="uspto",
        kind="multilabel",
        description="Given a reaction's type and its product as SMILES, give the SMILES of each reactant.",
        inputs=["question"],
        target="target",
        to_target=_reactants,
        metric="exact-match",
        splits=_THREE_FILES,
        publisher=_meta_harness("uspto"),
    ),
    Benchmark(
        name="humaneval",
        kind="code",
        description="Complete the Python function so that it does what its docstring says.",
        inputs=["prompt"],
        target="canonical_solution",
        splits={"data": "HumanEval.jsonl.gz"},
        read=_gzipped,
        publisher=_github("openai/human-eval", "6d43fb980f9fee3c892a914eda09951f772ad10d", "data/"),
    ),
    Benchmark(
        name="mbpp",
        kind="code",
        description="Write the Python function that the task describes.",
        inputs=["text"],
        target="code",
        splits={"data": "mbpp.jsonl"},
        split_of=_mbpp_split,
        publisher=_github("google-research/google-research", "f46ca8374b4cddef97ca4208ad986049d74d296a", "mbpp/"),
    ),
    Benchmark(
        name="spider",
        kind="sql",
        description="Write the SQLite query that answers the question from the given database.",
        inputs=["question", "db_id"],
        target="query",
        group_of=_same_query,
        splits={"data": "dev.json"},
        databases="database",
        publisher=ByHand("https://yale-lily.github.io/spider"),
    ),
    Benchmark(
        name="fever",
        kind="verify",
        description="Decide whether Wikipedia supports the claim, refutes it, or has not enough information.",
        inputs=["claim"],
        target="label",
        splits={"data": "paper_dev.jsonl"},
        publisher=Files("https://fever.ai/download/fever/"),
    ),
    Benchmark(
        name="fever-symmetric",
        kind="verify",
        description="Decide whether the evidence, taken as true, supports or refutes the claim.",
        inputs=["claim", "evidence"],
        target="label",
        group_of=_original_claim,
        splits={"data": "fever_symmetric_dev.jsonl", "test": "fever_symmetric_test.jsonl"},
        publisher=_github("TalSchuster/FeverSymmetric", "fa25d17e73ea0694edc78133ec654b9f32f6db73", "symmetric_v0.2/"),
    ),
    Benchmark(
        name="mmlu-pro",
        kind="choice",
        description="Choose the right option for an academic or professional exam question.",
        inputs=["question", "options"],
        target="answer",
        splits={"data": "test.jsonl"},
        publisher=HubRows("TIGER-Lab/MMLU-Pro"),
    ),
    Benchmark(
        name="math500",
        kind="math",
        description="Solve the competition mathematics problem.",
        inputs=["problem"],
        target="answer",
        splits={"data": "test.jsonl"},
        corpus=_math_train,
        corpus_files=("train.jsonl",),
        publisher=_github(
            "openai/prm800k", "7ecc794703b2877f63226f2477a49b34f9b25163", "prm800k/math_splits/", lfs=True
        ),
    ),
    Benchmark(
        name="gsm8k",
        kind="math",
        description="Solve the arithmetic word problem, whose answer is a number.",
        inputs=["question"],
        target="answer",
        splits=_TWO_FILES,
        publisher=_github(
            "openai/grade-school-math", "3101c7d5072418e28b9008a6636bde82a006892c", "grade_school_math/data/"
        ),
    ),
    Benchmark(
        name="numinamath",
        kind="math",
        description="Solve the school or competition mathematics problem.",
        inputs=["problem"],
        target="solution",
        splits=_TWO_FILES,
        publisher=HubRows("AI-MO/NuminaMath-CoT", most_rows=1000),
    ),
    Benchmark(
        name="wnut17",
        kind="entities",
        description="Find the named entities, many of them rare or new, in a social media post.",
        inputs=["text"],
        target="entities",
        splits={"data": "wnut17train.conll", "search": "emerging.dev.conll", "test": "emerging.test.annotated"},
        read=_conll,
        publisher=_github("leondz/emerging_entities_17", "e52a2d2a71ac1a051ca2d532eef28653c5c02603"),
    ),
    Benchmark(
        name="banking77",
        kind="classify",
        description="Name the intent of a customer's message to an online bank.",
        inputs=["text"],
        target="category",
        splits={"data": "train.csv", "test": "test.csv"},
        publisher=_github(
            "PolyAI-LDN/task-specific-datasets", "57ec275d8078af65b7731c2a98be812d844a6d6b", "banking_data/"
        ),
    ),
    Benchmark(
        name="tweeteval-emotion",
        kind="classify",
        description="Name the emotion that a tweet expresses.",
        inputs=["text"],
        target="label",
        metric="macro-f1",
        splits={"data": "train_text.txt", "search": "val_text.txt", "test": "test_text.txt"},
        also=("train_labels.txt", "val_labels.txt", "test_labels.txt", "mapping.txt"),
        read=_tweets,
        publisher=_github("cardiffnlp/tweeteval", "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66", "datasets/emotion/"),
    ),
    _u_safebench("u-safebench", *u_safebench.SCENARIOS),
    *(_u_safebench(f"u-safebench-{risk}", risk) for risk in u_safebench.SCENARIOS),
)
CATALOGUE = {benchmark.name: benchmark for benchmark in _BENCHMARKS}
