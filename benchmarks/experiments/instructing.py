"""APE, OPRO and best-of-N as proposers. Each changes only the instruction of the zero-shot harness."""

import asyncio
import random

import momha
from momha.kinds.classify.moves import ClassifyRecipe
from momha.kinds.render import render
from momha.kit import as_text
from momha.models.budget import Budget, Ceiling, MemoryLedger
from momha.models.calls import Message, Request
from momha.models.gateway import Caller, Gateway

_FORM = "Reply with the instruction alone, in one sentence."
_AT_ONCE = 16


class Instructing:
    """`total` is the number of candidates in the whole search."""

    temperature = 1.0

    def __init__(self, model, total):
        self.model, self.total = model, total

    def prompts(self, history, numbers):
        """One for each candidate of this round. `numbers` are those of the candidates that are still to come."""
        raise NotImplementedError

    async def propose(self, history):
        numbers = range(sum(each.proposer == self.name for each in history.candidates), self.total)
        if not numbers:
            return []
        async with Gateway({"main": self.model}, Budget(MemoryLedger(), Ceiling()), _AT_ONCE) as gateway:
            asked = zip(numbers, self.prompts(history, numbers), strict=False)
            return await asyncio.gather(*(self._ask(gateway, history, *each) for each in asked))

    async def _ask(self, gateway, history, number, prompt):
        request = Request(messages=[Message(role="user", content=f"{prompt} {_FORM}")], temperature=self.temperature)
        reply = await gateway.chat(request, Caller(self.name, role="proposer", sample=str(number)))
        instruction = _instruction_in(reply.text)
        source = render(ClassifyRecipe(prompt=instruction or None), history.info)
        return momha.Proposal(name=self.name, source=source, memo={"instruction": instruction, "tokens": reply.tokens})


class BestOfN(Instructing):
    """Independent rewritings of the first instruction. No score is fed back."""

    name = "best-of-n"

    def prompts(self, history, numbers):
        prompt = (
            f"A language model gets this instruction:\n\n{_first(history)}\n\nWrite a better one for the same task."
        )
        return [prompt] * len(numbers)


class Ape(Instructing):
    """Zhou et al., arXiv 2211.01910: infer instructions from demonstrations, then reword those that scored best."""

    name = "ape"
    temperature = 0.9
    demonstrations, kept_share = 5, 0.2

    def prompts(self, history, numbers):
        scored, inferred = _scored(history, self.name), (self.total + 1) // 2
        if numbers[0] < inferred or not scored:
            return [
                "Someone followed one instruction, and turned each input into its output.\n\n"
                f"{_pairs(history, self.demonstrations, number)}\n\nWhat instruction were they given?"
                for number in numbers[:inferred]
            ]
        best = scored[::-1][: max(round(self.kept_share * len(scored)), 1)]
        return [
            f"Instruction: {best[n % len(best)][1]}\n\nSay this in other words, with the same meaning." for n in numbers
        ]


class Opro(Instructing):
    """Yang et al., arXiv 2309.03409: show the instructions so far by rising score, and ask for a better one."""

    name = "opro"
    exemplars, shown, most_a_step, fewest_steps = 3, 20, 8, 4

    def prompts(self, history, numbers):
        first = history.find("baseline").measured.accuracy, _first(history)
        trajectory = sorted([first, *_scored(history, self.name)])[-self.shown :]
        prompt = (
            "Here are instructions for a task and their scores out of 100, from the worst to the best.\n\n"
            + "".join(f"Instruction: {text}\nScore: {100 * accuracy:.0f}\n\n" for accuracy, text in trajectory)
            + f"Here are examples of the task.\n\n{_pairs(history, self.exemplars, numbers[0])}\n\n"
            "Write a new instruction, unlike those above, that will score higher."
        )
        return [prompt] * min(max(self.total // self.fewest_steps, 1), self.most_a_step)


def _first(history):
    return f"{history.info.description} Reply with the label only."


def _scored(history, proposer):
    """Accuracies and instructions, the worst first."""
    own = (each for each in history.candidates if each.proposer == proposer and each.measured)
    return sorted((each.measured.accuracy, each.memo["instruction"]) for each in own)


def _pairs(history, count, seed):
    rows = random.Random(seed).sample(history.train_rows(), count)
    return "\n\n".join(f"Input: {as_text(row.inputs)}\nOutput: {row.target}" for row in rows)


def _instruction_in(reply):
    """The first line that is no lead-in. Braces go, as a prompt would take them for placeholders."""
    lines = (line.strip().removeprefix("Instruction:").strip(' "*`') for line in reply.splitlines())
    return next((line for line in lines if line and not line.endswith(":")), "").translate(str.maketrans("{}", "()"))
