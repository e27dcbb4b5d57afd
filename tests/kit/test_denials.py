"""In no language is a negated label, a rejected option or a changed number read as the answer."""

import json
import random
from types import SimpleNamespace

import pytest
from support import harness

from momha import kit

# A label, another, ways to deny something, ways to deny that label by an affix, a sentence, and a word for a scale.
LANGUAGES = {
    "English": (
        "relevant",
        "spam",
        ["not {}", "It is hardly {}."],
        ["non-relevant", "irrelevant"],
        "It is {}.",
        " million",
    ),
    "German": ("zulässig", "offen", ["nicht {}", "{} ist falsch"], ["unzulässig"], "Es sind {}.", " Milliarden"),
    "French": ("typique", "rare", ["pas {}", "Ce n'est pas {}."], ["atypique"], "Il reste {}.", " mille"),
    "Russian": ("корректно", "спам", ["не {}", "{} — неверно"], ["некорректно"], "Будет {}.", " тысяч"),
    "Turkish": ("uygun", "belirsiz", ["{} değil"], ["uygunsuz"], "Sonuç {} olur.", " milyon"),
    "Hindi": ("उचित", "अन्य", ["{} नहीं है"], ["अनुचित"], "कुल {} है।", " लाख"),
    "Arabic": ("مناسب", "آخر", ["ليس {}", "غير {}"], ["لامناسب"], "الناتج {}", " مليون"),
    "Chinese": ("相关", "其他", ["不是{}", "{}是错的"], ["不相关"], "一共是{}。", "万"),
    "Japanese": ("適切", "不明", ["{}ではない"], ["不適切"], "合計は{}です。", "億"),
    "Korean": ("적합", "기타", ["{} 아님"], ["부적합", "적합하지 않음"], "합계는 {} 입니다.", "만"),
    "Thai": ("เหมาะสม", "อื่น", ["ไม่ใช่{}"], ["ไม่เหมาะสม"], "รวม {}", " ล้าน"),
}
SIGNS = ["~~{}~~", "{}?", "❌ {}"]
FORMS = ["{}", "Answer: {}", '{{"answer": "{}"}}', "<answer>{}</answer>", "**{}**", "Hm.\n{}", "The answer is {}"]
PROMPT = "Reply as Answer: X, or <answer>X</answer>."


def reading(method, text, *known, follow_up=""):
    """By default the follow-up call says nothing, so whatever is read was read directly."""
    said = SimpleNamespace(text=follow_up, truncated=False)
    client = SimpleNamespace(note=lambda **_: None, chat=lambda *_, **__: said)
    return getattr(kit.Reader(client, PROMPT), method)(SimpleNamespace(text=text, truncated=False), *known)


def denials(language, answer, more=()):
    phrases = [denial.format(answer) for denial in [*LANGUAGES[language][2], *SIGNS]]
    return [form.format(phrase) for phrase in [*phrases, *more] for form in FORMS]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_negated_label_is_not_read(language):
    label, other, _, affixed, *_ = LANGUAGES[language]
    labels = [label, other]
    sets = {"labels": labels, "separators": ";,", "other_labels": False}
    for text in denials(language, label, affixed):
        read = [
            kit.match_label(text, labels),
            kit.match_label(f"{text}\nAs", labels, True),
            kit.closest_label(text, labels),
        ]
        read += kit.read_labels(text, sets) or []
        assert label not in read, text
        assert reading("label", text, labels) is reading("labels", text, sets) is None, text
    assert {kit.match_label(form.format(label), labels) for form in FORMS} == {label}


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_rejected_option_is_not_read(language):
    label, other, (denial, *_), *_ = LANGUAGES[language]
    options = random.Random(language).sample([label, other, "12", "x"], 4)
    for letter, option in zip("ABCD", options, strict=True):
        opening = f"{letter}) {denial.format(option)}\n"
        for text in [
            opening,
            *denials(language, letter),
            *denials(language, f"({letter})"),
            *denials(language, option),
        ]:
            assert kit.read_letter(text, options) is None, text
            assert reading("letter", text, options) is None, text
        assert kit.read_letter(f"Answer: {letter}", options) == letter


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_denied_or_changed_number_is_not_read(language):
    *_, sentence, scale = LANGUAGES[language]
    number = str(random.Random(language).randint(2, 999))
    changed = [f"So we have {sentence.format(each)}" for each in (f"−{number}", f"-${number}", number + scale)]
    for text in [*changed, *denials(language, number)]:
        assert kit.final_answer(text, guess=True) != number, text
        assert not reading("value", text), text


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_denied_box_is_not_read(language):
    for text in [*denials(language, r"\boxed{7}"), *(rf"\boxed{{{each}}}" for each in denials(language, "7")[:1])]:
        assert reading("value", text) in ("", None) or not kit.same_value(reading("value", text), "7"), text
    assert reading("value", r"She has $\boxed{7}$ left.", True) == "7"
    assert not reading("value", LANGUAGES[language][2][0].format(r"\boxed{7}"), True)
    for text in (r"So $\boxed{7}$.", "Add them.\n\\[\n3 + 4 = \\boxed{7}\n\\]", r"The answer is \boxed{7} kg."):
        assert kit.same_value(reading("value", text), "7"), text


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_retracted_answer_is_not_read(language):
    label, other, (denial, *_), *_ = LANGUAGES[language]
    labels, retraction = [label, other], denial.format("...")
    forms = ["Answer: {0}\n{1}", "<answer>{0}</answer> {1}", "{0}\n{1}", '{{"answer": "{0}", "applies": false}}']
    for form in forms:
        text = form.format(label, retraction)
        assert kit.match_label(text, labels) is reading("label", text, labels) is None, text
        text = form.format("B", retraction)
        assert kit.read_letter(text, labels) is reading("letter", text, labels) is None, text
        assert not reading("value", form.format("7", retraction)), form


def test_a_changed_number_scores_nothing(evaluate):
    """Even where the follow-up call gives the bare digits. The unchanged number scores in every sentence."""
    chance, trials = random.Random(0), set()
    for *_, sentence, scale in LANGUAGES.values():
        number = chance.randint(2, 999)
        digits = json.dumps({"answer": str(number)})
        for changed in (f"-{number}", f"−{number}", f"-${number}", f"{number}{scale}"):
            for text in (sentence.format(changed), sentence.format(rf"\boxed{{{changed}}}"), f"Answer: {changed}"):
                trials.add((number, kit.final_answer(text, guess=True), 0))
                trials.add((number, reading("value", text, follow_up=digits), 0))
        trials.add((number, reading("value", sentence.format(rf"$\boxed{{{number}}}${scale}"), follow_up=digits), 0))
        trials.add((number, reading("value", sentence.format(number), follow_up=digits), 1))
    rows = [{"problem": json.dumps(trial), "answer": trial[0]} for trial in sorted(trials)]
    source = harness('import json\nreturn {"prediction": json.loads(example["problem"])[1]}')
    traces = evaluate(source, rows, kind="math", split="all").traces
    assert [trace.inputs for trace in traces if trace.score != json.loads(trace.inputs["problem"])[2]] == []
