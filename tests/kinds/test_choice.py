import json
import re

import pytest
from reading import with_reader
from scripted import Say
from support import harness, write_csv

import momha
from momha.kit import option_orders, read_letter

ECHO = harness('return {"prediction": json.loads(example["question"])[1]}', head="import json")


def questions(answer, column="answer"):
    return [
        {"question": f"Which is {n}?", "options": [f"no. {n + at - n % 3}" for at in range(3)], column: answer(n)}
        for n in range(30)
    ]


def right_letter(seen):
    question = [message["content"] for message in seen.body["messages"] if "Which is" in message["content"]][-1]
    return re.search(rf"([A-C])\. no\. {re.search('[0-9]+', question)[0]}\b", question)[1]


def test_predictions_are_letters_or_exact_texts(evaluate, tmp_path):
    faults = {"B": None, "(b)": None, "Oslo": None, "B. Oslo": None, "A": "wrong"}
    odd = ["D", "", "A B C", "B. Rome", "Oslo or Rome", 1, ["B"], {"a": "B"}]
    cases = [*faults.items(), *((each, "not-an-option") for each in odd)]
    options = {"A": "Rome", "B": "Oslo", "C": "Bern", "D": ""}
    rows = [
        {"question": json.dumps([n, case[0]]), **options, "answer": "oslo", "answer_index": 1}
        for n, case in enumerate(cases)
    ]
    traces = evaluate(ECHO, write_csv(tmp_path / "quiz.csv", rows), split="all").traces
    assert {json.loads(t.inputs["question"])[0]: t.fault for t in traces} == {n: c[1] for n, c in enumerate(cases)}
    assert traces[0].inputs.keys() == {"question", "options"}
    assert (traces[0].inputs["options"], traces[0].target) == (["Rome", "Oslo", "Bern"], "B")


def test_the_whole_file_tells_that_indexes_count_from_one_and_a_prompt_gets_the_options(evaluate, server, tmp_path):
    server.script = with_reader(lambda seen: f"I think the answer is ({right_letter(seen)}).", lambda reply: reply[-3])
    (tmp_path / "prompt.txt").write_text("Quiz: {question}")
    rows = questions(lambda n: n % 3 + 1)
    source = momha.harness("zero-shot", rows, prompt=tmp_path / "prompt.txt").source
    assert evaluate(source, rows).accuracy == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (questions(lambda n: n % 2 + 1), "count from 0 or from 1"),
        (questions(lambda n: n % 4, "answer_index"), "row 4: .* counting from 0"),
        (questions(lambda _: "F"), "none of the 3 options"),
        ([{"question": "Why?", "answer": "A"}], "no options"),
    ],
)
def test_an_unclear_answer_is_refused(rows, cause):
    with pytest.raises(momha.InputError, match=cause):
        momha.harness("zero-shot", rows, kind="choice")


def test_a_letter_is_read_only_where_the_reply_settles_on_one():
    options = [f"text {n}" for n in range(10)]
    read = {"**C**": "C", "text 1": "B", "D. text 3": "D", "It fits. The answer is I.": "I", r"\boxed{E}": "E"}
    unread = ["I think so", "The answer is A or B", "Answer: I cannot say", "A. no\nB. no", "Answer: Z"]
    assert {reply: read_letter(reply, options) for reply in [*read, *unread]} == read | dict.fromkeys(unread)
    assert read_letter("Answer: B", options, truncated=True) is None
    assert option_orders(["x", "y", "All of the above"], 3) == [[0, 1, 2]]


def test_options_that_refer_to_others_keep_their_meaning_in_any_language():
    assert (
        option_orders(["rot", "blau", "A und B", "gelb"], 3)
        == option_orders(["红", "蓝", "A和B", "黄"], 3)
        == [[0, 1, 2, 3]]
    )
    orders = option_orders(["rot", "blau", "gelb", "Keine davon"], 3)
    assert len(orders) == 3 and {order[-1] for order in orders} == {3}
    both = ["rot", "blau", "Alle der oben genannten", "Keine der oben genannten"]
    assert option_orders(both, 3) == [[0, 1, 2, 3], [1, 0, 2, 3]]


def test_a_search_finds_reasoning_and_asks_again_when_it_is_cut_off(optimize, server, tmp_path):
    def script(seen):
        if not seen.schema:
            return Say("Maybe the answer is A. But", truncated=True)
        return right_letter(seen) if seen.query.startswith("So which") else "A"

    server.script = script
    optimize(questions(lambda n: "ABC"[n % 3]), candidates=2)
    with momha.load(tmp_path / "run" / "best") as shipped:
        assert shipped({"question": "Which is 7?", "option_a": "no. 5", "option_b": "no. 7"})["prediction"] == "B"


def test_an_answer_is_found_in_the_rows_own_labels(evaluate):
    rows = [
        {"question": json.dumps([n, "ABC"[n % 3]]), "choices": {"text": ["red", "green", "blue"], "label": labels}}
        | {"answerKey": labels[n % 3]}
        for n, labels in enumerate([list("123")] * 4 + [list("ABC")] * 16)
    ]
    scores = evaluate(ECHO, rows, split="all")
    assert (scores.examples, scores.accuracy) == (20, 1)
