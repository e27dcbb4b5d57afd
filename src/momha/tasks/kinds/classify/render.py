"""A recipe as a short, readable harness file. The user's text enters it only as string literals."""

import json
from collections.abc import Iterator
from textwrap import indent

from momha.kit.templates import label_list
from momha.tasks.answers import subject_of
from momha.tasks.columns import ANSWER_NAMES
from momha.tasks.kinds.classify.recipe import ALWAYS, NO_MODEL, Recipe
from momha.tasks.kinds.classify.renaming import with_harness_renamed
from momha.tasks.kinds.rendering import WARNING, PromptSource, has_chat, imports, literal
from momha.tasks.task import TaskInfo

_RETRIEVAL = {
    "none": "shown = []",
    "typical": "shown = self.typical",
    "nearest": "shown = self.index.nearest(example, {count})",
    "covering": "# The closest example of each likely label.\nshown = self.index.covering(example)[:{count}]",
    "contrastive": "# Pairs that look alike but differ in label.\nshown = self.index.contrastive(example, {count})",
    "primed": (
        "# Label-primed query: look-alike pairs, and the closest example of each likely label.\n"
        "shown = self.index.contrastive(example, 2)\n"
        "shown += [other for other in self.index.covering(example)[:{count}] if other not in shown]"
    ),
}
_SECOND_LOOK = {
    "verify": (
        "# Draft verification: keep or revise the draft, given examples for it and against it.\n"
        "draft = label\n"
        "support = self.index.nearest(example, {each}, label=draft)\n"
        "challenge = self.index.nearest(example, {each}, without=draft)\n"
        "evidence = [other for pair in zip(support, challenge) for other in pair] or challenge\n"
        "label, confidence = self.ask(example, evidence)"
    ),
    "vote": (
        "# Two more answers from other examples. They win only if they agree.\n"
        "draft = label\n"
        "others = self.index.nearest(example, 2 * {each})\n"
        "second, third = self.ask(example, others[0::2]), self.ask(example, others[1::2])\n"
        "if second[0] == third[0]:\n"
        "    label, confidence = second"
    ),
}
_AS_TEXT = "as_text(example)"
_SKIP = 'if chance >= {threshold}:  # The classifier is sure enough: no model call.\n    return {{"prediction": guess}}'


def render(recipe: Recipe, info: TaskInfo, own_source: str = "") -> str:
    if recipe.own_harness:
        return _wrapper(recipe, info, own_source)
    if recipe == NO_MODEL:
        methods = [
            _method(
                "__init__(self, client, config=None)", ["self.classifier = None", *["self.seen = []"] * info.online]
            ),
            _method("learn(self, examples)", list(_learn(recipe, info))),
            _method("run(self, example)", ['return {"prediction": self.classifier.predict(example)[0]}']),
        ]
        return _file("TF-IDF and logistic regression. It never calls the model.", [], methods)
    own = PromptSource(recipe.prompt, recipe.template, info, "self.labels")
    constants, system, query = _wording(recipe, info, own)
    messages = ""  # The expression for the user's own messages, if a prompt or a row has them.
    if not own.is_text:
        messages = f"PROMPT.messages({own.values()})"
    elif has_chat(info) and not own.columns:
        messages = "chat_messages(example, as_text)"
    start = ["self.client = client", 'self.labels = config["labels"]']
    if recipe.allowed == "anything":
        asked = "INSTRUCTION" if not own.columns else "PROMPT" if own.is_text else "PROMPT.text"
        start.append(f"self.reader = Reader(client, {asked})")
    start += ["self.seen = []"] * info.online
    start += ['self.task = config["description"] or "Classify the text."'] * ("self.task" in system)
    methods = [
        _method("__init__(self, client, config=None)", start),
        _method("learn(self, examples)", list(_learn(recipe, info))),
        _method("run(self, example)", list(_run(recipe))),
        _method("ask(self, example, shown)", [*_request(system, query, messages, own), *_ask(recipe)]),
        _method("messages(self, example)", [f"return {messages}"] if messages else []),
    ]
    return _file(_summary(recipe), constants, methods)


def _classifier(info: TaskInfo) -> str:
    return f"Classifier(examples{'' if info.metric == 'accuracy' else ', balanced=True'})"


def _method(signature: str, body: list[str]) -> str:
    return indent(f"def {signature}:\n" + indent("\n".join(body), "    "), "    ") if body else ""


def _file(summary: str, constants: list[str], methods: list[str]) -> str:
    code = "class Harness:\n" + "\n\n".join(filter(None, methods))
    head = [f'"""{summary}"""', *imports("\n".join([*constants, code])), "\n".join(constants)]
    return "\n\n".join(filter(None, head)) + f"\n\n\n{code}\n"


def _summary(recipe: Recipe) -> str:
    parts = ["Zero-shot" if recipe.examples == "none" else f"One call with {recipe.examples} examples"]
    parts += {"none": [], "verify": ["draft verification"], "vote": ["a vote"]}[recipe.second_look]
    parts += ["a classifier that steps in where it is sure"] * recipe.uses_classifier
    return ", and ".join(parts) + "."


def _wording(recipe: Recipe, info: TaskInfo, own: PromptSource) -> tuple[list[str], str, str]:
    """The file's constants, and the expressions for the system message and for the query."""
    constants, system, query = [], [], _AS_TEXT
    separator = json.dumps("\n" if "\n" in label_list(info.labels) else ", ")
    labels = f"{separator}.join(self.labels)"
    if own.columns:
        constants.append(f"PROMPT = {own.constant}")
        query = f"PROMPT.format({own.values(separator=separator)})"
    elif info.parts:
        constants.append(f"INSTRUCTION = {literal(own.text or 'Reply with the label only.')}")
        system.append(f"INSTRUCTION.format(labels={labels})" if own.text else 'self.task + " " + INSTRUCTION')
    else:
        by = f" by {subject}" if (subject := _subject(info)) else ""
        task = info.description or f"Classify the text{by}."
        constants.append(f"INSTRUCTION = {literal(own.text.format() or f'{task} Reply with the label only.')}")
        system.append("INSTRUCTION")
    if recipe.wary:
        constants.append(f"WARNING = {literal(' ' * bool(system) + WARNING)}")
        system.append("WARNING")
    if recipe.list_labels:
        heading = literal("Labels: ") if not system else json.dumps("\nLabels: ")
        system.append(f"{heading} + {labels}")
    return constants, " + ".join(system), query


def _subject(info: TaskInfo) -> str:
    """What the answer's name tells of the task. A plain column's is kept as it is, so cached replies are found."""
    if info.conversation or "." in info.target or info.target.startswith("_") or info.target == "assistant":
        return subject_of(info.target)
    return "" if info.target.lower() in ANSWER_NAMES else info.target


def _learn(recipe: Recipe, info: TaskInfo) -> Iterator[str]:
    if info.online:
        yield "examples = self.seen = self.seen + examples"
    if recipe.examples != "none" or recipe.second_look != "none":
        yield "self.index = Index(examples)"
    if recipe.examples == "typical":
        yield "self.typical = self.index.typical()"
    if recipe.uses_classifier:
        yield f"self.classifier = {_classifier(info)}"


def _run(recipe: Recipe) -> Iterator[str]:
    if recipe.uses_classifier:
        yield "guess, chance = self.classifier.predict(example)"
    if recipe.skip_from is not None:
        yield _SKIP.format(threshold=recipe.skip_from)
    yield _RETRIEVAL[recipe.examples].format(count=recipe.count)
    yield "label, confidence = self.ask(example, shown)"
    if recipe.second_look != "none":
        again = _SECOND_LOOK[recipe.second_look].format(each=recipe.witnesses) + "\nself.client.note(draft=draft)"
        if recipe.second_look_below == ALWAYS:
            yield again
        else:
            yield f"if (confidence or 0) < {recipe.second_look_below}:\n{indent(again, '    ')}"
    if recipe.defer:
        yield 'if chance > (confidence or 0):  # The surer of the two answers.\n    return {"prediction": guess}'
    yield 'return {"prediction": label, "confidence": confidence}'


def _request(system: str, query: str, messages: str, own: PromptSource) -> Iterator[str]:
    if messages:
        shown = "as_text(other)" if own.columns else "as_shown(self.messages(other), own)"
        yield "own, turns = self.messages(example), []"
        yield "for other in reversed(shown):  # The closest goes last, next to the query."
        yield f'    turns += [{shown}, other["target"]]'
        yield f"messages = extended(own, {system or literal('')}, turns)"
        return
    yield f'messages = [{{"role": "system", "content": {system}}}]' if system else "messages = []"
    yield "for other in reversed(shown):  # The closest goes last, next to the query."
    yield '    messages.append({"role": "user", "content": as_text(other)})'
    yield '    messages.append({"role": "assistant", "content": other["target"]})'
    yield f'messages.append({{"role": "user", "content": {query}}})'


def _ask(recipe: Recipe) -> Iterator[str]:
    options = {
        "anything": "",
        "labels": ", choices=self.labels",
        "shown": ', choices=[other["target"] for other in shown] or self.labels',
    }[recipe.allowed]
    options += f", max_tokens={recipe.reply_tokens}" if recipe.reply_tokens else ""
    chat = "chat_whole(self.client, " if recipe.prompt else "self.client.chat("
    yield f"reply = {chat}messages{options})"
    if recipe.allowed == "anything":
        yield "return self.reader.label(reply, self.labels) or reply.text, reply.confidence"
    else:
        yield "return reply.text, reply.confidence"


def _wrapper(recipe: Recipe, info: TaskInfo, own_source: str) -> str:
    """The user's file, and after it a harness that holds theirs. It shares no attribute and no other global with it."""
    own, own_name = with_harness_renamed(own_source)
    start = ["import momha.kit\n", "self.kit = momha.kit", 'self.labels = list(config["labels"])']
    start.append(f"self.own = {own_name}(client, config)")
    learn = ['if hasattr(self.own, "learn"):\n    self.own.learn(examples)']
    run = ["return self.own.run(example)"]
    if recipe.force_label:
        frames = "".join(f"({literal(before)}, {literal(after)}), " for before, after in recipe.frames)
        start.append(f"self.frames = [{frames.removesuffix(', ')}]  # What it writes before and after a label.")
        run = [
            "result = self.own.run(example)",
            'return {**result, "prediction": self.kit.framed_label(result["prediction"], self.labels, self.frames)}',
        ]
    if recipe.skip_from is not None:
        learn.insert(0, f"self.classifier = self.kit.{_classifier(info)}")
        run[:0] = ["guess, chance = self.classifier.predict(example)", _SKIP.format(threshold=recipe.skip_from)]
    methods = [
        _method("__init__(self, client, config=None)", start),
        _method("learn(self, examples)", learn),
        _method("run(self, example)", run),
    ]
    named_back = f'{own_name}.__name__ = {own_name}.__qualname__ = "Harness"'
    return f"{own.rstrip()}\n\n\n{named_back}\n\n\nclass Harness:\n" + "\n\n".join(methods) + "\n"
