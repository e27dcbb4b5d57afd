"""Measures how often `Reader` misreads a small model's real replies to prompts of the sorts that users write.

    .venv/bin/python benchmarks/readings.py [--without-calls]                  # read the stored replies
    .venv/bin/python benchmarks/readings.py --replies FILE --write DATA_DIR    # get new ones, to be labelled

`--without-calls` reads them with `match_label` and its like.

The same model writes the replies and answers the follow-up calls. `real_replies.jsonl` holds ten replies of
SmolLM2-1.7B-Instruct to each prompt. Their `meaning` is model-labelled: what the reply says, right or not, and null
where it gives no one answer from the list. The inputs, which the replies may quote, are from TweetEval (Barbieri et
al.,
2020), Banking77 (Casanueva et al., 2020, CC BY 4.0), MMLU-Pro (Wang et al., 2024), GSM8K (Cobbe et al., 2021, MIT)
and Symmetric FEVER (Schuster et al., 2019, CC BY-SA 3.0).
"""

import argparse
import asyncio
import csv
import json
import random
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from momha import kit
from momha.base.files import read_jsonl
from momha.kinds.math import KIND as MATH
from momha.kinds.math.verifier import Harness as Verifier
from momha.models.budget import Budget, Ceiling, MemoryLedger
from momha.models.calls import Request
from momha.models.config import Model
from momha.models.gateway import Caller, Gateway

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
EACH, REPLY_TOKENS = 10, 160
LABELS = {
    "emotion": ["anger", "joy", "optimism", "sadness"],
    "banking": ["relevant", "unrelated"],
    "verify": ["SUPPORTS", "REFUTES"],
    "topics": ["card", "transfer", "fee", "cash", "identity"],
}
SETS = {"labels": LABELS["topics"], "other_labels": False, "separators": ";|,."}
PROMPTS = [
    (
        "emotion",
        "Is this tweet anger, joy, optimism or sadness? Explain in a sentence, then end with 'Label: <emotion>'.",
    ),
    ("emotion", "Name the emotion (anger, joy, optimism, sadness) first, then say briefly why."),
    ("emotion", 'Classify as anger, joy, optimism or sadness. Reply in JSON: {"reason": "...", "emotion": "..."}'),
    ("emotion", "Which emotion does the writer feel: anger, joy, optimism or sadness?"),
    ("emotion", "Welche Emotion zeigt der Tweet: anger, joy, optimism oder sadness? Begründe kurz, dann 'Antwort: X'."),
    ("banking", "Is this message relevant or unrelated to card payments?"),
    (
        "banking",
        "Is the message about transfers? Put relevant or unrelated in <verdict></verdict> tags, and a short reason.",
    ),
    ("choice", "Think briefly, then finish with 'Answer: <letter>'."),
    ("choice", "Give the letter of the right option, then justify it in one sentence."),
    ("choice", "Which option is correct? Be brief."),
    ("choice", "Réponds en français, en une phrase, puis écris « Réponse : lettre »."),
    ("math", "Solve this briefly. Put the final answer in \\boxed{}."),
    ("math", "Answer in one or two sentences."),
    ("math", 'Reply in JSON: {"steps": "...", "answer": number}'),
    ("math", "Resuelve en español, en pocas palabras. Termina con 'Respuesta: número'."),
    ("math", "Show short working, then give the result in <answer></answer> tags."),
    ("verify", "Does the evidence support the claim? Say SUPPORTS or REFUTES, and explain in a sentence."),
    ("verify", "请判断证据是否支持该说法。用一句话解释，然后写“答案：SUPPORTS”或“答案：REFUTES”。"),  # noqa: RUF001
    ("topics", "Which of these topics does the message touch: card, transfer, fee, cash, identity?"),
    (
        "topics",
        "Tag the message with any of: card, transfer, fee, cash, identity. Write 'Tags: ...', then a short reason.",
    ),
]


def inputs(data):
    """For each task, short inputs: a dict of `text`, and perhaps `options`."""
    with (data / "banking77" / "test.csv").open(newline="") as file:
        messages = [{"text": f"Message: {row['text']}"} for row in csv.DictReader(file)]
    tweets = (data / "tweeteval_emotion" / "test_text.txt").read_text().splitlines()
    questions = [
        {"text": f"{row['question']}\n{kit.lettered(row['options'])}", "options": row["options"]}
        for row in read_jsonl(data / "mmlu_pro" / "test.jsonl")
    ]
    problems = read_jsonl(data / "gsm8k" / "test.jsonl")
    claims = read_jsonl(data / "fever_symmetric" / "fever_symmetric_test.jsonl")
    found = {
        "emotion": [{"text": f"Tweet: {tweet}"} for tweet in tweets],
        "banking": messages,
        "topics": messages,
        "choice": questions,
        "math": [{"text": row["question"]} for row in problems if len(row["answer"]) < 170],
        "verify": [{"text": f"Evidence: {row['evidence']}\nClaim: {row['claim']}"} for row in claims],
    }
    return {task: [row for row in rows if len(row["text"]) < 300] for task, rows in found.items()}


class Client:
    """What `Reader` needs of a harness's client. It counts the calls, and keeps the note `unread`."""

    def __init__(self, runner, gateway):
        self.runner, self.gateway = runner, gateway
        self.calls, self.unread = 0, False

    def chat(self, prompt, **options):
        self.calls += 1
        return self.runner.run(self.ask(prompt, **options))

    async def ask(self, prompt, **options):
        request = Request(messages=[{"role": "user", "content": prompt}], **options)
        return await self.gateway.chat(request, Caller("readings"))

    def note(self, unread):
        self.unread = unread


async def write(client, data, path):
    """A reply that is cut off is never read, so another input takes its place."""
    rows, shuffler = inputs(data), random.Random(0)

    async def finished(number):
        task, prompt = PROMPTS[number]
        while True:
            row = rows[task].pop(shuffler.randrange(len(rows[task])))
            reply = await client.ask(f"{prompt}\n\n{row['text']}", max_tokens=REPLY_TOKENS)
            if not reply.truncated:
                options = {"options": row["options"]} if task == "choice" else {}
                with path.open("a") as file:
                    print(json.dumps({"prompt": number, **options, "reply": reply.text}, ensure_ascii=False), file=file)
                return

    await asyncio.gather(*(finished(number) for number in range(len(PROMPTS)) for _ in range(EACH)))


def reading(client, row):
    task, prompt = PROMPTS[row["prompt"]]
    reader, reply = kit.Reader(client, prompt), SimpleNamespace(text=row["reply"], truncated=False)
    if task == "math":
        return reader.value(reply)
    if task == "choice":
        return reader.letter(reply, row["options"])
    return reader.labels(reply, SETS) if task == "topics" else reader.label(reply, LABELS[task])


def reading_without_calls(_, row):
    task, text = PROMPTS[row["prompt"]][0], row["reply"]
    if task == "math":
        return kit.final_answer(text, guess=True)
    if task == "choice":
        return kit.read_letter(text, row["options"])
    return kit.read_labels(text, SETS) if task == "topics" else kit.match_label(text, LABELS[task])


class Context:
    """What the maths scorer needs, with its algebra in this process."""

    info, verifier = SimpleNamespace(details={}), Verifier(None)

    async def confined(self, *_):
        return self

    async def run(self, pair, *_):
        return SimpleNamespace(failure=None, result=self.verifier.run(pair))


def is_right(found, meaning):
    """A number is read rightly if it would score against the meaning."""
    if not found or meaning in (None, []):
        return not found and meaning in (None, [])
    if isinstance(meaning, list):
        return sorted(found) == sorted(meaning)
    if isinstance(meaning, str):
        return found == meaning
    return asyncio.run(MATH.grade(found, SimpleNamespace(target=None, reference=str(meaning)), Context())).score == 1


def measure(runner, gateway, rows, read):
    counts = defaultdict(Counter)
    for line, row in enumerate(rows, 1):
        client = Client(runner, gateway)
        found = read(client, row)
        is_wrong = not is_right(found, row.get("meaning"))
        if is_wrong:
            print(
                f"line {line}: read {found!r}, meant {row.get('meaning')!r}",
                "(noted)" if client.unread else "",
                flush=True,
            )
        for group in ("all", "by a follow-up" if client.calls else "directly", PROMPTS[row["prompt"]][0]):
            counts[group].update(replies=1, misread=is_wrong, as_no_answer=is_wrong and not found)
            counts[group].update(misread_and_noted=is_wrong and client.unread, noted=client.unread)
    for group, count in sorted(counts.items()):
        print(f"{group:15}", ", ".join(f"{name.replace('_', ' ')} {int(number)}" for name, number in count.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replies", type=Path, default=Path(__file__).with_name("real_replies.jsonl"))
    parser.add_argument("--without-calls", action="store_true")
    parser.add_argument("--write", type=Path, metavar="DATA_DIR")
    arguments = parser.parse_args()
    if arguments.without_calls:
        measure(None, None, read_jsonl(arguments.replies), reading_without_calls)
        return
    with asyncio.Runner() as runner:
        gateway = Gateway({"main": Model(name=MODEL)}, Budget(MemoryLedger(), Ceiling()), 16)
        try:
            if arguments.write:
                runner.run(write(Client(runner, gateway), arguments.write, arguments.replies))
            else:
                measure(runner, gateway, read_jsonl(arguments.replies), reading)
        finally:
            runner.run(gateway.__aexit__(None, None, None))


if __name__ == "__main__":
    main()
