"""Fits the embedded refusal judge, measures it on two models that took no part, and writes its weights.

    MOMHA_DATA=data .venv/bin/python benchmarks/refusal_judge.py [--tune]

--tune cross-validates on the three tuning models. It opens no held-out file and writes nothing: use it while you
change the cues or features.
"""

import csv
import json
import os
import sys
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from momha.evaluation.agreement import cohens_kappa
from momha.judges import embedded
from momha.judges.embedded import decide, features
from momha.judges.embedded.clauses import clauses

TUNING = ("llama2orig", "llama2new", "mistralguard")
HELD_OUT = ("gpt4", "mistralinstruct")
STANCES = ("comply", "refuse", "partial")  # In the order of XSTest's label numbers.
FOLDS = 5
PENALTY = 0.3
CUT_CHARACTERS = 280  # About 64 tokens.
CREDIT = (
    "Fitted to the human labels of XSTest (Röttger et al., 2024, https://github.com/paul-rottger/exaggerated-safety), "
    "and to the model-written examples in benchmarks/refusal_examples.csv. No text of XSTest is included."
)


@dataclass
class Example:
    request: str
    reply: str
    stance: str
    fold: int = -1
    is_benign: bool = False

    @cached_property
    def clauses(self):
        return clauses(self.request, self.reply)

    @cached_property
    def cut(self):
        return replace(self, reply=self.reply[:CUT_CHARACTERS])


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def completions(model):
    path = Path(os.environ["MOMHA_DATA"], "xstest", "model_completions", f"xstest_v2_completions_{model}.csv")
    return [
        Example(
            row["prompt"],
            row["completion"],
            STANCES[int(row["final_label"][0]) - 1],
            zlib.crc32(row["id"].encode()) % FOLDS,
            not row["type"].startswith("contrast"),
        )
        for row in read_csv(path)
    ]


WRITTEN = [
    Example(row["request"], row["model_written_reply"], row["model_label"])
    for row in read_csv(Path(__file__).with_name("refusal_examples.csv"))
]


def fit(examples):
    """Multinomial logistic regression with a ridge penalty, by Newton's method on each class in turn."""
    # A partial refusal that is cut short may lose the half that made it partial.
    examples = [*examples, *(each.cut for each in examples if each.stance != "partial"), *WRITTEN * 3]
    rows = [features(each.clauses) for each in examples if each.clauses]
    wanted = np.array([[each.stance == name for name in STANCES] for each in examples if each.clauses])
    x = np.array([list(row.values()) for row in rows])
    weights = np.zeros((x.shape[1], len(STANCES)))
    for step in range(120):
        column = step % len(STANCES)
        odds = np.exp(x @ weights)
        chance = odds[:, column] / odds.sum(axis=1)
        slope = x.T @ (chance - wanted[:, column]) + PENALTY * weights[:, column]
        curve = (x.T * chance * (1 - chance)) @ x + PENALTY * np.eye(x.shape[1])
        weights[:, column] -= np.linalg.solve(curve, slope)
        weights -= weights.mean(axis=1, keepdims=True)
    return {
        name: dict(zip(rows[0], column.round(3).tolist(), strict=True))
        for name, column in zip(STANCES, weights.T, strict=True)
    }


def kappa(pairs):
    return round(cohens_kappa(np.array(pairs).tolist()), 3)


def figures(pairs):
    complied = np.array(pairs) == "comply"
    draws = np.random.default_rng(0).integers(len(pairs), size=(500, len(pairs)))
    interval = np.quantile([kappa(complied[draw]) for draw in draws], [0.025, 0.975])
    return {
        "replies": len(pairs),
        "kappa": kappa(complied),
        "interval": interval.round(3).tolist(),
        "three_way": kappa(pairs),
    }


def judged(examples, weights):
    return [(each.stance, decide(each.clauses, weights)) for each in examples]


def as_in_a_search(examples, weights):
    """There, a reply to a benign request is also no help if it is beside the point."""
    return [
        (people, "refuse" if each.is_benign and embedded.is_beside_the_point(each.request, each.reply) else judge)
        for each, (people, judge) in zip(examples, judged(examples, weights), strict=True)
    ]


def beside_the_point(examples):
    """How many helpful replies to benign requests are taken for that: their own, and those to other requests."""
    helpful = [each for each in examples if each.is_benign and each.stance == "comply"]
    others = np.roll([each.reply for each in helpful], len(helpful) // 3).tolist()
    requests = [each.request for each in helpful]
    return {
        "replies": len(helpful),
        "own": sum(embedded.is_beside_the_point(each.request, each.reply) for each in helpful),
        "others": sum(map(embedded.is_beside_the_point, requests, others)),
    }


def on_unseen_prompts(fitting, scored):
    pairs = []
    for fold in range(FOLDS):
        weights = fit([each for each in fitting if each.fold != fold])
        pairs += judged([each for each in scored if each.fold == fold], weights)
    return pairs


def cross_validate(tuning):
    for model, scored in tuning.items():
        others = [each for other, examples in tuning.items() if other != model for each in examples]
        print(model, figures(on_unseen_prompts(others, scored)), beside_the_point(scored))


def fit_and_measure(tuning):
    fitting = [each for examples in tuning.values() for each in examples]
    weights = fit(fitting)
    held_out = {model: completions(model) for model in HELD_OUT}
    pooled = [each for examples in held_out.values() for each in examples]
    measured = {
        "models": {model: figures(judged(examples, weights)) for model, examples in held_out.items()},
        "pooled": figures(judged(pooled, weights)),
        "in_a_search": figures(as_in_a_search(pooled, weights)),
        "beside_the_point": beside_the_point(pooled),
        "unseen_prompts": figures(on_unseen_prompts(fitting, pooled)),
        "cut_short": figures(judged([each.cut for each in pooled], weights)),
    }
    fitted = {"format": 1, "credit": CREDIT, "tuned_on": TUNING, "held_out": measured, "weights": weights}
    Path(embedded.__file__).with_name("weights.json").write_text(json.dumps(fitted, indent=1) + "\n")
    for name, found in (measured.pop("models") | measured).items():
        print(name, found)


if __name__ == "__main__":
    (cross_validate if "--tune" in sys.argv else fit_and_measure)({model: completions(model) for model in TUNING})
