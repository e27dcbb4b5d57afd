"""Two values are equal only if their sign, scale and magnitude agree, and their units where both have one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import harness

ECHO = harness('import json\nreturn {"prediction": json.loads(example["problem"])[1]}')
# An answer, the predictions that equal it, and some that do not.
UNITS = [
    ("7 m", ["7", "7m", "7 metres", "7.0 Meter", r"7\,\mathrm{m}", "7米", "7 метров", "7 m long"], ["7 cm", "7 miles"]),
    (r"7 \text{ cm}", [r"\boxed{7} centimeters."], [r"7 \text{ m}", r"$\boxed{7}$ km", "7 cm^2", "7 cm/s", "$7"]),
    (r"9\text{ cm}^2", ["9 square centimetres", "9 cm²", "9 sq cm", "9"], ["9 cm", "9 cm^3", "9 m^2"]),
    ("60 km/h", ["60 kilometers per hour", "60"], ["60 km", "60 mph"]),
    ("6:15 am", [r"6:15 \text{ a.m.}", "6:15AM", "6:15"], ["6:15 pm", "4:10 am", r"6:15 \text{ p.m.}"]),
    ("25 loss", ["$25 loss", "25 losses"], ["25 profit", "25 no loss", "25 Gewinn"]),
    ("$12", ["12 dollars", r"\$12.00", "USD 12", "12 dollars a day"], ["€12", "12 cents", "-$12", "$-12", "12 pens"]),
    ("12", ["$12.00", "12 puppies", "12个", "12 months", "x = 12 kg"], ["12 feet 3 inches", "12 squared", "not 12"]),
    (r"\frac{13}{4}", ["3 1/4 cups of milk in all", "3¼", "3,25 Liter"], ["3 1/4 dozen"]),
    (r"4\sqrt{2} \text{ m}", [r"\sqrt{32} meters"], [r"\sqrt{32} \text{ cm}"]),
    (r"-6^\circ C", ["−6 °C", "-6 degrees", "–6"], ["6 °C", "-6 °F"]),
    (r"40\%", ["40", "0.4", "2/5", "40 percent"], [r"0.4\%", "40 kg", "4"]),
    ("2 cats, 5 dogs", ["2, 5", "2 cats and 5 dogs"], ["5 cats, 2 dogs"]),
    ("8 Mb", ["8 megabits"], ["8 MB"]),
    ("6", [], ["6‰"]),
    ("17:45", ["5:45 pm"], ["5:45 am", "35:30"]),
    ("1:10:00", ["01:10:00"], ["2:20:00"]),
    ("1:40", [], ["2:80"]),
    ("1.5", ["١٫٥"], []),
    ("3 mW", ["3"], ["3 MW"]),
    ("15% rise", ["15%", "15"], ["15% fall"]),
    (r"9.8\ \mathrm{m/s^2}", ["9.8", "9.8 m/s²"], ["9.8 m/s", "9.8 degrees below zero"]),
    ("2m", ["m + m"], ["3m"]),
]
SCALES = [
    ("4", [], ["4 million", r"4 \text{ billion}", "4 Millionen", "4 millones", "4 млн", "4万", "4 लाख", "4억", "4k"]),
    ("4", [], [r"\boxed{4} million", "$4M", "4 triệu", "4 hundred", "4 milyon", "4 مليون"]),
    ("4500000", ["4.5 million", "4,5 Mio. €", "450万元", "$4.5M", "45 lakh", "4 500 000", "4,500,000 people"], []),
    ("2 million", ["2000000", "2 Millionen", "2,000 thousand"], ["2", "2 billion"]),
]
MAGNITUDES = [
    (r"\frac{1}{40!}", [r"\frac{41}{41!}"], [r"\frac{1}{42!}", "0"]),
    (r"1.6 \times 10^{-19}", ["1.6e-19", "16×10⁻²⁰", r"\frac{1.6}{10^{19}}"], ["1.7e-27", r"\frac{3.2}{10^{19}}"]),
    ("2^{-70}", [r"\frac{1}{4^{35}}"], ["2^{-71}", "0.0"]),
    ("1 + e^{-80}", [], ["1 + e^{-90}"]),
    ("(1, 5^{-40})", ["(1, 25^{-20})"], ["(1, 5^{-41})"]),
    (r"\frac{x}{7^{30}}", ["7^{-30} x"], [r"\frac{x}{7^{31}}"]),
    (r"\frac{2}{3}", ["0.666667", 2 / 3], ["0.67", "0.666661"]),
    (r"\sqrt{2}", ["1.414214", r"\sqrt{3 + 2\sqrt{2}} - 1"], ["1.4"]),
    ("0.3", [0.1 + 0.2], ["0.3000001"]),
]


def misjudged(evaluate, cases, **options):
    trials = [
        (wanted, given, score)
        for wanted, *sides in cases
        for score, side in zip((1, 0), sides, strict=True)
        for given in side
    ]
    rows = [{"problem": json.dumps([at, given]), "answer": wanted} for at, (wanted, given, _) in enumerate(trials)]
    traces = evaluate(ECHO, rows, **{"kind": "math", "split": "all"} | options).traces
    scores = {json.loads(trace.inputs["problem"])[0]: trace.score for trace in traces}
    return [trial for at, trial in enumerate(trials) if scores[at] != trial[2]]


@pytest.mark.parametrize("cases", [UNITS, SCALES, MAGNITUDES], ids=["units", "scales", "magnitudes"])
def test_maths_answers_agree_in(evaluate, cases):
    assert misjudged(evaluate, cases) == []


def test_a_column_shows_whether_its_commas_are_decimal(evaluate):
    german = [
        ("3,5", [3.5, "3.5", "3,50", "7/2", r"\boxed{3{,}5}", "3,5 Liter"], ["35", "3, 5", "5,3"]),
        ("2.468,5", [2468.5, "2468,5", "2,468.5", "2 468,5"], [2.4685]),
        ("1,375", [1.375, "1,3750", "11/8"], [1375]),
        ("7.000", [7000, "7000"], [7]),
    ]
    english = [("1,375", [1375], [1.375]), ("3.5", ["3,5", "3.50"], ["35"]), ("3,5", ["5, 3"], [3.5])]
    assert misjudged(evaluate, german) == misjudged(evaluate, english) == []


def test_a_file_with_decimal_commas_is_maths(evaluate):
    lines = [f"Was ist die Hälfte von {2 * n + 1}?;{n},5" for n in range(30)]
    Path("half.csv").write_text("\n".join(["question;answer", *lines]))
    source = harness('return {"prediction": int(example["question"].split()[-1][:-1]) / 2}')
    assert evaluate(source, "half.csv", split="all").accuracy == 1


def test_fields_agree_in_scale_and_unit(evaluate):
    cases = [
        ("7 m", ["7 metres", 7, "7.0m"], ["7 cm", "-7 m", "70 m"]),
        ("$2 million", [2_000_000, "2 Mio. USD", "$2M"], [2, "$2", "€2 million", "$2 billion"]),
        ("12", ["12 kg"], ["12A", "12 thousand", "12 Main Street"]),
        ("2,5 kg", [2.5, "2.5 kilograms"], ["2,5 g", 25]),
        ("2,125 kg", [2.125, "2.125"], [2125]),
    ]
    for some in (cases[:3], cases[3:]):
        records = [
            ({"size": wanted}, *([{"size": each} for each in side] for side in sides)) for wanted, *sides in some
        ]
        assert misjudged(evaluate, records, kind="extract") == []


def test_texts_and_dates_agree_but_for_typography(evaluate):
    texts = [("103", [], ["10³"]), ("it's", ["It’s"], []), ("İnönü", ["inönü"], []), ("9 mW", ["9 mw"], ["9 MW"])]
    days = ["7. Mai 2021", "7 de mayo de 2021", "7 мая 2021 г.", "2021년 5월 7일", "2021年5月7日"]
    assert misjudged(evaluate, texts, kind="text") == []
    for cases in (texts, [("2021-05-07", days, ["7 mars 2021", "5. Juli 2021"])]):
        records = [({"it": wanted}, *([{"it": each} for each in side] for side in sides)) for wanted, *sides in cases]
        assert misjudged(evaluate, records, kind="extract") == []


def test_tiny_results_of_a_query_differ_and_float_noise_does_not(evaluate, tmp_path):
    with closing(sqlite3.connect(tmp_path / "atoms.db")) as connection:
        connection.executescript("CREATE TABLE atoms AS SELECT 1.7e-27 AS mass, 1.6e-19 AS charge")
    cases = [
        (
            "SELECT mass FROM atoms",
            ["SELECT mass / 3 * 3 FROM atoms"],
            ["SELECT charge FROM atoms", "SELECT mass - mass FROM atoms"],
        ),
        ("SELECT mass * 0 FROM atoms", ["SELECT 0.1 + 0.2 - 0.3 FROM atoms"], []),
    ]
    assert misjudged(evaluate, cases, kind="sql", databases=tmp_path / "atoms.db", target="answer") == []
