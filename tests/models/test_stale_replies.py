"""Replies that an earlier command stored, when the model has changed, has gone or only varies."""

import json
import os
import random
from collections import Counter

import pytest
from asking import CHECKS, TARGET, ask, case, in_command, number
from scripted import Fault, Say
from support import right_label

import momha
from momha.models.budget import Ceiling
from momha.models.gateway import Caller

MANY = range(40)
either_way = pytest.mark.parametrize("together", [True, False], ids=["together", "in turn"])


def naming(text, **fields):
    return json.dumps({"choices": [{"message": {"content": text}}], **fields}).encode()


def rambling(words, seed=0):
    """A model that never says the same twice."""
    chance = random.Random(seed)
    return lambda seen: " ".join(chance.choices(words.split(), k=12)) + f" {chance.random():.6f}"


def test_a_second_search_scores_the_model_of_today(optimize, server):
    assert optimize(candidates=0).baseline.accuracy == 1
    server.script = lambda seen: "billing"
    assert optimize(candidates=0, out="second").baseline.accuracy < 0.5
    server.script = lambda seen: Fault(404)
    with pytest.raises(momha.StoppedError, match="404"):
        optimize(candidates=0, out="third")


@either_way
def test_a_steady_model_is_checked_once_a_command(model, server, together):
    first = ask(model, MANY, together)
    assert (first.calls, first.gateway.notes) == ({"target": 40}, [])
    for _ in range(2):
        said = []
        again = ask(model, MANY, together, say=said.append)
        assert (again.texts, again.calls) == (first.texts, {"check": CHECKS})
        assert said == again.gateway.notes and len(said) == 1 and "from under a minute ago" in said[0]
    assert ask(model, range(40, 43)).calls == {"target": 3}


@either_way
@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("every", [1, 5])
def test_no_stale_reply_is_handed_out(model, server, together, count, every):
    server.script = lambda seen: "old"
    ask(model, range(count))
    server.script = lambda seen: "old" if number(seen) % every else "new"
    for _ in range(2):
        assert ask(model, range(count), together).texts == ["old" if n % every else "new" for n in range(count)]


def test_a_changed_models_replies_go_and_other_models_stay(model, server):
    other = model.model_copy(update={"name": "openai/other"})
    ask(model, MANY), ask(model, range(40, 60)), ask(other, MANY)
    server.script = lambda seen: "new" if seen.body["model"] == "scripted" else right_label(seen)
    assert "no longer answers as it did" in ask(model, range(3)).gateway.notes[-1]
    assert ask(model, range(3, 60)).calls == {"target": 57}
    assert ask(other, MANY).calls == {"check": CHECKS}


def test_new_replies_do_not_vouch_for_older_ones(model, server):
    ask(model, MANY)
    server.script = lambda seen: "new"
    ask(model, range(40, 60))
    assert set(ask(model, [*range(40, 60), *MANY], together=False).texts) == {"new"}


def test_a_gate_replays_nothing_and_leaves_no_false_witness(model, server):
    ask(model, MANY)
    server.script = lambda seen: "new"
    gate = ask(model, [*range(20), 0], together=False, replay="never")
    assert (set(gate.texts), gate.calls, gate.gateway.notes) == ({"new"}, {"target": 20}, [])
    assert set(ask(model, MANY, together=False).texts) == {"new"}


def test_a_gateway_beside_another_shares_its_mode_and_its_check(model):
    async def both(gateway):
        async with gateway.beside({"main": model}, 4) as judges:
            for at in MANY:
                await (judges if at % 2 else gateway).chat(case(at), Caller("test", role="judge"))

    ask(model, MANY)
    assert in_command(model, both).calls == {"check": CHECKS}
    assert in_command(model, both, replay="never").calls == {"judge": 40}


def test_checks_stay_within_the_budget(model, server):
    ask(model, MANY)
    with pytest.raises(momha.BudgetError):
        ask(model, MANY, ceiling=Ceiling(tokens=10))
    assert ask(model, MANY, ceiling=Ceiling(tokens=10), replay="unchecked").calls == {}
    assert len(server.seen) == 40


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_model_that_only_varies_keeps_its_replies(model, server, temperature):
    tries = Counter()

    def never_the_same(seen):
        tries[seen.query] += 1
        return "abcdefghij"[tries[seen.query]] * 5

    server.script = never_the_same
    first = ask(model, MANY, request={"temperature": temperature})
    for _ in range(2):
        again = ask(model, MANY, request={"temperature": temperature})
        assert (again.texts, again.calls) == (first.texts, {"check": 2 * CHECKS})


def test_a_model_that_varies_at_random_seldom_loses_them(model, server):
    chance = random.Random(0)
    server.script = lambda seen: "login" if chance.random() < 0.2 else "billing"
    ask(model, MANY, together=False)
    notes = [note for _ in range(8) for note in ask(model, MANY).gateway.notes]
    assert sum("no longer" in note for note in notes) <= 3


@pytest.mark.parametrize("evidence", ["words", "name", "fingerprint", "tokens", "confidence"])
def test_a_replaced_model_is_found_though_it_varies(model, server, evidence):
    vary = iter(map(chr, range(0x4E00, 0x9000)))

    def version(mark):
        return {
            "words": rambling({1: "alpha beta gamma", 2: "UNO DOS TRES"}[mark]),
            "name": lambda seen: naming(next(vary), model=f"model-{mark}"),
            "fingerprint": lambda seen: naming(next(vary), system_fingerprint=f"fp_{mark}"),
            "tokens": lambda seen: Say(next(vary), usage=(40 + mark, 2)),
            "confidence": lambda seen: Say("same", logprobs=[("same", -mark)]),
        }[evidence]

    server.script = version(1)
    ask(model, MANY)
    server.script = version(2)
    again = ask(model, MANY)
    assert not any(reply.cached for reply in again.result) and "no longer" in again.gateway.notes[-1]


def test_another_fingerprint_with_the_same_answers_is_no_change(model, server):
    server.script = lambda seen: naming("billing", system_fingerprint="fp_1")
    ask(model, MANY)
    server.script = lambda seen: naming("billing", system_fingerprint="fp_2")
    assert ask(model, MANY).calls == {"check": CHECKS}


def test_a_proposers_conversation_is_checked_by_one_request(model, server):
    tries, proposer = iter("abcdefghijklmnopqrstuvwxyz"), Caller("test", role="proposer")
    server.script = lambda seen: next(tries)
    first = ask(model, range(12), False, proposer)
    again = ask(model, range(12), False, proposer)
    assert (again.texts, again.calls) == (first.texts, {"check": 2})
    server.script = lambda seen: "new"
    assert set(ask(model, range(12), False, proposer).texts) == {"new"}


def test_old_calls_tell_whether_the_model_has_changed(model, server):
    async def resume(gateway):
        verdicts = [await gateway.has_changed(old) for _ in range(2)]
        return verdicts, {(await gateway.chat(case(at), TARGET)).text for at in MANY}

    server.script = lambda seen: "<think>hm</think>old"
    old = list(zip(map(case, MANY), ask(model, MANY).result, strict=True))
    same = in_command(model, resume)
    assert (same.result, same.calls) == (([False, False], {"old"}), {"check": CHECKS})
    server.script = lambda seen: "new"
    assert in_command(model, resume).result == ([True, True], {"new"})
    # The cache now agrees with the model, and the old calls still do not.
    assert in_command(model, resume).result == ([True, True], {"new"})
    assert in_command(model, lambda gateway: gateway.has_changed(old[:1]), cached=False).result is True
    assert in_command(model, lambda gateway: gateway.has_changed([])).result is False


def test_old_calls_that_now_fail(model, server):
    def has_changed(fault, failing):
        server.script = lambda seen: fault if "case" in seen.query and number(seen) in failing else "old"
        return in_command(model, lambda gateway: gateway.has_changed(old), cached=False).result

    server.script = lambda seen: "old"
    old = list(zip(map(case, MANY), ask(model, MANY).result, strict=True))
    assert not has_changed(Fault(403), MANY[::2])
    assert has_changed(Fault(413), MANY)
    with pytest.raises(momha.StoppedError, match="cannot be checked"):
        has_changed(Fault(403), MANY)


def test_a_draw_is_a_sample_of_its_own_at_temperature_0(model):
    async def draws(gateway):
        return [(await gateway.chat(case(0), Caller("test", draw=draw))).cached for draw in ("", "a", "b", "a", "")]

    assert in_command(model, draws).result == [False, False, False, True, True]


@pytest.mark.parametrize("new", [[0, 1], [0, 0, 1]])
def test_embeddings_of_a_replaced_model_are_not_replayed(model, server, new):
    def embedded(vector):
        server.script = lambda seen: json.dumps({"data": [{"embedding": vector}] * len(seen.body["input"])}).encode()
        return in_command({"embed": model}, lambda gateway: gateway.embed([f"text {n}" for n in MANY], TARGET))

    embedded([1, 0])
    assert embedded([1, 0]).calls == {"check": 1}
    assert embedded(new).result.vectors == [new] * 40


def test_a_local_model_follows_its_weights_without_a_call(tmp_path, monkeypatch):
    async def post(self, path, body):
        said = weights.read_text()[-3:]
        return {"prompt": "", "tokens": [1], "choices": [{"message": {"content": said}}]}

    def write(content):
        weights.write_text("GGUF" + content)
        os.utime(weights, (1, 1))  # As in an image or an archive.

    monkeypatch.setattr("momha.models.embedded.chat.ServerProcess.post", post)
    weights = tmp_path / "tuned.gguf"
    local = momha.Model(f"local/{weights}")
    write("old")
    old = list(zip(map(case, range(3)), ask(local, range(3)).result, strict=True))
    assert ask(local, range(3)).calls == in_command(local, lambda gateway: gateway.has_changed(old)).calls == {}
    write("new")
    assert ask(local, range(3)).texts == ["new"] * 3
    assert in_command(local, lambda gateway: gateway.has_changed(old)).result is True
