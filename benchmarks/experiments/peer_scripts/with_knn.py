"""DSPy's KNNFewShot, with the three nearest train rows as labelled demos. It has nothing to search for."""

import dspy
from client import JOB, post
from dspy_program import Program, examples, run

SEED = {"k": 3, "max_labeled_demos": 3, "max_bootstrapped_demos": 0}


def search():
    return {"program": SEED}


def embed(texts):
    return [each["embedding"] for each in post("embeddings", input=texts)["data"]]


def predictions(program, rows):
    knn = dspy.KNNFewShot(trainset=examples(JOB["train"]), vectorizer=dspy.Embedder(embed, caching=False), **program)
    return run(knn.compile(Program()), rows)
