"""TextGrad improves the instruction, as in its paper: a batch an update, undone if the search rows score lower."""

import random
from functools import partial

import textgrad
from client import JOB, chat, exhausted, feedback, instructed, predict, score
from textgrad.autograd.string_based_ops import StringBasedFunction

SEED = JOB["instruction"]


class Engine(textgrad.EngineLM):
    def __init__(self, ask):
        self.ask = ask

    def generate(self, prompt, system_prompt=None):
        return self.ask(system_prompt, prompt)

    __call__ = generate


def loss(instruction, row):
    def judge(response):
        return feedback(row, score([row], [response.value])["grades"][0])

    model = textgrad.BlackboxLLM(Engine(lambda system, _: instructed(system, row)), instruction)
    response = model(textgrad.Variable(row["text"], requires_grad=False, role_description="input of the task"))
    return StringBasedFunction(judge, "checking whether the response is correct")({"response": response})


def search():
    textgrad.set_backward_engine(Engine(partial(chat, "reflection", temperature=0)))  # Its engines' own default.
    instruction = textgrad.Variable(SEED, role_description="system prompt that tells a language model its task")
    optimizer, chance = textgrad.TGD([instruction]), random.Random(0)
    best, best_score, proposals = SEED, search_score(SEED), 0
    while proposals < JOB["proposals"] and not exhausted():
        proposals += 1
        optimizer.zero_grad()
        try:
            textgrad.sum([loss(instruction, row) for row in chance.sample(JOB["train"], JOB["batch"])]).backward()
            optimizer.step()
        except (IndexError, OSError) as error:  # The reply lacked its tags, or the meter refused a call.
            print(error)
            continue
        if (new_score := search_score(instruction.value)) >= best_score and not exhausted():
            best, best_score = instruction.value, new_score
        instruction.set_value(best)
    return {"program": best, "proposals": proposals}


def search_score(instruction):
    return score(JOB["search"], predictions(instruction, JOB["search"]))["metric"]


def predictions(program, rows):
    return predict(partial(instructed, program), rows)
