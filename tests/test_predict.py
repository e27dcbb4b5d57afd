"""`predict`, from file to file."""

import csv
import json
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest
from scripted import Fault
from shipping import ASK_OR_FAIL, folder_with
from support import cli, command, json_lines, right_label, wait_until, write_csv

import momha
from momha.tasks.files import read_records

CASES = [{"text": f"case {number}"} for number in range(12)]


@pytest.fixture
def shipped(model):
    return folder_with(ASK_OR_FAIL, "shipped", model)


def predict(file, out, **options):
    return momha.predict("shipped", file, out, **{"confined": False, "progress": False} | options)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "xlsx", "parquet"])
def test_every_row_and_column_is_kept(shipped, server, suffix):
    texts = ["case 1", "case 1", "fail", "", 'two\nlines, "é" case 2']
    rows = [{"id": "007", " Text": text, "prediction": "NA", "n": "-1.0"} for text in texts]
    write_csv(Path("in.csv"), rows)
    Path("in.csv").write_bytes(Path("in.csv").read_bytes().replace(b"\r\n007,fail", b"\r\n\r\n007,fail"))
    done = predict("in.csv", f"new/out.{suffix}")
    written = read_records(Path(done.out))
    assert list(written[0]) == ["id", "Text", "prediction", "n", "prediction_2", "error"]
    assert [[cell or "" for cell in row.values()][:4] for row in written] == [list(row.values()) for row in rows]
    assert [row["prediction_2"] or "" for row in written] == ["login", "login", "", "", "shipping"]
    assert [(row["error"] or "")[:10] for row in written] == ["", "", "ValueError", "The row ha", ""]
    assert (done.rows, done.failed, done.spent.calls, len(server.seen)) == (5, 2, 2, 2)
    assert [path.name for path in Path("new").iterdir()] == [f"out.{suffix}"]


def test_formulas_stay_text(shipped, server):
    from openpyxl import load_workbook

    server.script = lambda seen: '=HYPERLINK("x")\x07'
    write_csv(Path("in.csv"), [{"text": "@SUM(1)", "=name": "-2+3", "n": "-5"}])
    assert "4 cells" in predict("in.csv", "out.csv").notes[0]
    with open("out.csv", newline="") as file:
        assert list(csv.reader(file))[1] == ["'@SUM(1)", "'-2+3", "-5", '\'=HYPERLINK("x")\x07']
    predict("in.csv", "out.xlsx")
    assert {cell.data_type for row in load_workbook("out.xlsx").active for cell in row} == {"s"}


def test_bad_input_costs_nothing_and_loses_nothing(shipped, server):
    Path("in.csv").write_text("message\ncase 1, please\n")
    Path("taken.csv").write_text("mine")
    Path("link.csv").symlink_to("in.csv")
    for out, options, cause in [
        ("in.csv", {"overwrite": True}, "is the input"),
        ("link.csv", {"overwrite": True}, "is the input"),
        ("taken.csv", {}, "--overwrite"),
        ("out.txt", {}, "must end in"),
        ("out.csv", {}, "lacks the input 'text'.*columns: message"),
        ("out.csv", {"inputs": {"txt": "message"}}, "no input 'txt'"),
        ("out.csv", {"max_tokns": 5}, "Unknown option"),
    ]:
        with pytest.raises(momha.InputError, match=cause):
            predict("in.csv", out, **options)
    assert server.seen == [] and Path("taken.csv").read_text() == "mine" and not list(Path().glob("out*"))
    predict("in.csv", "taken.csv", overwrite=True, inputs={"text": "message"})
    assert read_records(Path("taken.csv")) == [{"message": "case 1, please", "prediction": "login"}]


def test_it_resumes_after_a_provider_or_the_budget_stops_it(shipped, server):
    write_csv(Path("in.csv"), CASES)
    server.script = lambda seen: Fault(403) if seen.query == "case 4" else right_label(seen)
    with pytest.raises(momha.StoppedError, match="4 of 12 rows"):
        predict("in.csv", "out.jsonl", concurrency=1)
    for file, cause in (("in.csv", "input changed"), ("shipped/harness.py", "export changed")):
        before = Path(file).read_bytes()
        Path(file).write_bytes(before + b"# case 12\n")
        with pytest.raises(momha.InputError, match=cause):
            predict("in.csv", "out.jsonl")
        Path(file).write_bytes(before)
    server.script = right_label
    with pytest.raises(momha.BudgetError, match="carries on"):
        predict("in.csv", "out.jsonl", max_tokens=2300)
    with open("out.jsonl.momha-progress", "a") as journal:
        journal.write('[11, {"predi')
    assert not Path("out.jsonl").exists() and predict("in.csv", "out.jsonl").resumed > 4
    assert [row["prediction"] for row in json_lines("out.jsonl")] == ["billing", "login", "shipping"] * 4
    assert len(server.answered) == 12


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_command_resumes_after_a_signal(shipped, server, how):
    write_csv(Path("in.csv"), CASES)
    held = threading.Event()
    server.script = lambda seen: (seen.query == "case 5" and held.wait(60) and None) or right_label(seen)
    arguments = ["predict", "shipped", "in.csv", "--out", "out.csv", "--concurrency", "1", "--json"]
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as first:
        wait_until(lambda: len(server.seen) == 6, 120)
        with pytest.raises(momha.InputError, match="Another momha command"):
            predict("in.csv", "out.csv")
        first.send_signal(how)
        assert how == signal.SIGKILL or "the same command carries on" in first.stderr.read()
    held.set()
    done = json.loads(cli(*arguments).stdout)
    assert (done["rows"], done["resumed"], done["spent"]["calls"]) == (12, 5, 7)
    assert Counter(seen.query for seen in server.seen).most_common(2) == [("case 5", 2), ("case 0", 1)]
