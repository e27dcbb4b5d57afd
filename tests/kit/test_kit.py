import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TOPICS, tickets

from momha.kit import Classifier, Index, closest_label, match_label, parse_json, strip_reasoning

LABELS = ["spam", "not spam", "card_lost", "C++", "C#"]
EXAMPLES = [{"text": row["text"], "target": row["label"]} for row in tickets()]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("**Spam.**", "spam"),
        ("So the answer is not spam.", "not spam"),
        ("This is hardly spam", None),
        ("Card lost", "card_lost"),
        ("Spam\nNo, wait.", None),
        ("c#", "C#"),
        ("Could be spam or C++.\nFinal answer: C++", "C++"),
        ('{"why": "no C++ in it", "label": "spam"}', "spam"),
        ("<think>spam?</think>not spam", "not spam"),
        ("<think>spam", None),
        ("spam, not spam, card_lost", None),
        ("spammer alert", None),
        ("", None),
    ],
)
def test_match_label(reply, label):
    assert match_label(reply, LABELS) == label


def test_a_truncated_reply_counts_only_if_it_opens_with_the_label():
    assert match_label("Spam. It reads like", LABELS, truncated=True) == "spam"
    for reply in ("It could be spam, but let me", "spam"):
        assert match_label(reply, LABELS, truncated=True) is closest_label(reply, LABELS, truncated=True) is None


def test_closest_label_forgives_a_slip_and_no_affix():
    labels = ["card_lost", "symptomatic", "tier 12"]
    assert closest_label("Card losst.", labels) == closest_label("crad lost", labels) == "card_lost"
    assert closest_label("asymptomatic", labels) is closest_label("tier 21", labels) is None


@given(st.text(), st.lists(st.text(min_size=1), min_size=1))
def test_label_matching_gives_a_label_or_nothing(reply, labels):
    assert match_label(reply, labels) in [*labels, None]
    assert closest_label(reply, labels) in [*labels, None]


@given(st.dictionaries(st.text("abc", min_size=1), st.integers() | st.booleans(), min_size=1), st.text())
def test_json_is_found_and_noise_never_raises(value, noise):
    assert parse_json(f"Here it is:\n```json\n{json.dumps(value)}\n```") == value
    assert parse_json(f"<think>{noise}</think>{json.dumps(value)}") == value
    assert isinstance(parse_json(noise), type(None) | dict | list | str | int | float)
    assert "</think>" not in strip_reasoning(noise)


@given(st.sampled_from(EXAMPLES))
def test_retrieval(example):
    index = Index(EXAMPLES)
    assert index.nearest(example, 1) == [example]
    assert example["target"] not in {other["target"] for other in index.nearest(example, 5, without=example["target"])}
    assert {other["target"] for other in index.nearest(example, 5, label="login")} == {"login"}
    assert sorted(other["target"] for other in index.covering(example)) == sorted(TOPICS)
    first, second = index.contrastive(example, 1)
    assert first == example and second["target"] != example["target"]


def test_shipped_harnesses_keep_their_results():
    """Stored exports were scored with these rankings and chances."""
    rows = [{"text": row["text"].rpartition(" ")[0], "target": row["label"]} for row in tickets(600)]
    place, index, query = {id(row): at for at, row in enumerate(rows)}, Index(rows), "my parcel refund is still locked"
    assert [place[id(row)] for row in index.nearest(query, 8)] == [458, 190, 508, 127, 245, 305, 203, 389]
    assert [place[id(row)] for row in index.covering(query)] == [458, 190, 153]
    assert dict(Classifier(rows[:30]).rank(query)) == pytest.approx(
        {"shipping": 0.795, "billing": 0.1643, "login": 0.0407}, abs=2e-4
    )


def test_the_nearest_few_start_the_whole_ranking_and_ties_keep_the_rows_order():
    rows = [{**example, "target": f"{example['target']} {copy}"} for copy in range(4) for example in EXAMPLES]
    index = Index(rows)
    for query in (EXAMPLES[7], "refund please", "zzz"):
        whole = index.nearest(query, len(rows))
        assert all(index.nearest(query, count) == whole[:count] for count in (0, 1, 3, 20))
    assert index.nearest(EXAMPLES[7], 4) == rows[7 :: len(EXAMPLES)]
    assert index.nearest("zzz", 3) == rows[:3]


def test_text_without_spaces_is_retrieved():
    examples = [{"text": "我的信用卡丢了", "target": "card"}, {"text": "包裹还没有送到", "target": "parcel"}]
    assert Index(examples).nearest("包裹在哪里", 1)[0]["target"] == "parcel"


def test_the_classifier_learns_and_knows_when_it_does_not():
    classifier = Classifier(EXAMPLES)
    assert all(classifier.predict(row["text"])[0] == row["label"] for row in tickets(30, seed=9))
    assert classifier.predict("zzz")[1] == pytest.approx(1 / 3)


def test_a_balanced_classifier_ignores_label_frequency():
    skewed = EXAMPLES + [example for example in EXAMPLES if example["target"] == "login"] * 3
    assert Classifier(skewed).predict("zzz") == ("login", pytest.approx(2 / 3))
    assert Classifier(skewed, balanced=True).predict("zzz")[1] == pytest.approx(1 / 3)


def test_learning_from_nothing():
    assert Classifier([]).predict("x") == (None, 0)
    assert Index([]).nearest("x", 3) == Index([]).covering("x") == Index([]).typical() == []
