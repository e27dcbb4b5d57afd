"""No model: the query of the most similar train question."""

from momha.kit import Index


class Harness:
    def __init__(self, client, config=None):
        self.index = None

    def learn(self, examples):
        self.index = Index(examples)

    def run(self, example):
        return {"prediction": self.index.nearest(example, 1)[0]["target"]}
