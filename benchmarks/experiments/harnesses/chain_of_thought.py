"""Chain of thought: the model reasons, and is then asked for the answer, so a long thought costs no row."""

from momha.kit import extract_sql

THOUGHT_TOKENS = 48


class Harness:
    def __init__(self, client, config=None):
        self.client = client
        self.config = config

    def run(self, example):
        labels = self.config["labels"]
        context = "Labels: " + ", ".join(labels) if labels else example["schema"]
        messages = [
            {"role": "system", "content": f"{self.config['description']}\n{context}"},
            {"role": "user", "content": example[self.config["inputs"][0]] + "\n\nThink step by step, briefly."},
        ]
        thought = self.client.chat(messages, max_tokens=THOUGHT_TOKENS).text
        messages.append({"role": "assistant", "content": thought})
        messages.append({"role": "user", "content": f"Now reply with the {'label' if labels else 'SQL query'} only."})
        reply = self.client.chat(messages, choices=labels or None)
        return {"prediction": reply.text if labels else extract_sql(reply.text, reply.truncated)}
