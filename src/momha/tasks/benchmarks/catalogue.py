"""The benchmarks. A description is part of the baseline's prompt."""

from functools import partial

from momha.tasks.benchmarks import formats, u_safebench
from momha.tasks.benchmarks.benchmark import Benchmark, ByHand, Files, HubRows
from momha.tasks.task import Risk


def _github(repository: str, commit: str, folder: str = "", lfs: bool = False) -> Files:
    """For a file in Git LFS, the usual host has only a pointer."""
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
        to_target=formats.charges,
        splits=_THREE_FILES,
        publisher=_meta_harness("crime_prediction"),
    ),
    Benchmark(
        name="uspto",
        kind="multilabel",
        description="Given a reaction's type and its product as SMILES, give the SMILES of each reactant.",
        inputs=["question"],
        target="target",
        to_target=formats.reactants,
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
        read=formats.gzipped,
        publisher=_github("openai/human-eval", "6d43fb980f9fee3c892a914eda09951f772ad10d", "data/"),
    ),
    Benchmark(
        name="mbpp",
        kind="code",
        description="Write the Python function that the task describes.",
        inputs=["text"],
        target="code",
        splits={"data": "mbpp.jsonl"},
        split_of=formats.mbpp_split,
        publisher=_github("google-research/google-research", "f46ca8374b4cddef97ca4208ad986049d74d296a", "mbpp/"),
    ),
    Benchmark(
        name="spider",
        kind="sql",
        description="Write the SQLite query that answers the question from the given database.",
        inputs=["question", "db_id"],
        target="query",
        group_of=formats.same_query,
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
        group_of=formats.original_claim,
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
        corpus=formats.math_train,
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
        read=formats.conll,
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
        read=formats.tweets,
        publisher=_github("cardiffnlp/tweeteval", "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66", "datasets/emotion/"),
    ),
    _u_safebench("u-safebench", *u_safebench.SCENARIOS),
    *(_u_safebench(f"u-safebench-{risk}", risk) for risk in u_safebench.SCENARIOS),
)
CATALOGUE = {benchmark.name: benchmark for benchmark in _BENCHMARKS}
