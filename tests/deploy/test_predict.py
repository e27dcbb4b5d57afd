"""`predict`, from file to file."""

import csv
import datetime
import json
import signal
import subprocess
import tarfile
import threading
from collections import Counter
from pathlib import Path

import pytest
from scripted import Fault
from shipping import ASK_OR_FAIL, folder_with
from support import cli, command, json_lines, right_label, stored_text, wait_until, write_csv

import momha
from momha.data.files import read_records
from momha.models.replay import CHECKS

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


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (",text,,\n7,case 1,,x\n", ",text,,prediction\n7,case 1,x,login\n"),
        (",text\na,case 1\n", ",text,prediction\na,case 1,login\n"),
        (",Unnamed: 0,text\n0,5,case 1\n", ",Unnamed: 0,text,prediction\n0,5,case 1,login\n"),
        ('\ufeffid;text\n"a,=1";case 1\n', '\ufeffid;text;prediction\n"a,=1";case 1;login\n'),
        ("sep=~\nid~text\n1~case 1\n", "sep=~\nid~text~prediction\n1~case 1~login\n"),
        ("id,text\na;=1+1;x,  case 1\n", 'id,text,prediction\n"a;=1+1;x","  case 1",login\n'),
        ('id, text\n1, "so, case 1"\n', 'id,text,prediction\n1,"so, case 1",login\n'),
        (
            "text,a,b,c,d\ncase 1,+44 20 7946 0958,+1-555-0100,-$5.00,-A1\n",
            "text,a,b,c,d,prediction\ncase 1,+44 20 7946 0958,+1-555-0100,-$5.00,'-A1,login\n",
        ),
    ],
)
def test_a_csv_comes_back_as_it_was(shipped, given, written):
    Path("in.csv").write_text(given)
    predict("in.csv", "out.csv")
    assert Path("out.csv").read_text() == written


def test_the_inputs_name_shows_that_there_is_one_column(shipped):
    Path("in.csv").write_text("review\nGood, case 1\nBad, case 2\nFine, case 3\n")
    predict("in.csv", "out.jsonl", inputs={"text": "review"})
    assert [row["review"] for row in json_lines("out.jsonl")] == ["Good, case 1", "Bad, case 2", "Fine, case 3"]


def test_a_workbooks_cells_keep_their_values(shipped):
    from openpyxl import Workbook, load_workbook

    row = (7, "case 1", 1234.5678, True, datetime.datetime(2026, 3, 1, 9), "#N/A", "007")
    book = Workbook()
    book.active.append([None, "text", *"abcd"])
    book.active.append(row)
    book.active["C2"].number_format = "#,##0"
    book.save("in.xlsx")
    predict("in.xlsx", "out.xlsx")
    sheet = load_workbook("out.xlsx").active
    assert list(sheet.values) == [(None, "text", *"abcd", None, "prediction"), (*row, "login")]
    assert sheet["C2"].number_format == "#,##0"
    predict("in.xlsx", "out.csv")
    assert "7,case 1,1234.5678,TRUE,2026-03-01 09:00:00,#N/A,007,login" in Path("out.csv").read_text()


def test_numbers_and_keys_are_kept(shipped):
    line = '{"text": "case 1", "v": [1.10], "p": %s, "id": 12345678901234567.5'
    Path("in.jsonl").write_text("".join(line % p + "}\n" for p in ("1", "1.50")))
    predict("in.jsonl", "out.jsonl")
    assert Path("out.jsonl").read_text() == "".join(line % p + ', "prediction": "login"}\n' for p in ("1", "1.50"))
    predict("in.jsonl", "out.parquet")
    rows = read_records(Path("out.parquet"))
    assert [(row["p"], row["id"]) for row in rows] == [(1, "12345678901234567.5"), (1.5, "12345678901234567.5")]
    Path("in.json").write_text('{"text": {"a": "case 1"}}')
    predict("in.json", "keyed.jsonl")
    assert json_lines("keyed.jsonl") == [{"Unnamed: 0": "a", "text": "case 1", "prediction": "login"}]


def test_parquet_keeps_its_columns(shipped):
    from arro3.core import Array, DataType, Table
    from arro3.io import read_parquet, write_parquet

    cells = {"text": (DataType.string(), "case 1"), "image": (DataType.binary(), b"\xff")}
    cells["__index_level_0__"] = (DataType.int8(), 5)
    table = Table.from_pydict({name: Array([cell] * 3, kind) for name, (kind, cell) in cells.items()})
    write_parquet(table, "in.parquet", max_row_group_size=2)
    predict("in.parquet", "out.parquet")
    written = read_parquet("out.parquet").read_all()
    assert [(written[name].type, written[name].to_pylist()[2]) for name in cells] == list(cells.values())
    assert written["prediction"].to_pylist() == ["login"] * 3


def test_a_fault_of_one_row_is_its_error_but_an_outage_is_not(shipped, server):
    faults = {
        "case 1": Fault(403, "flagged"),
        "case 2": Fault(500),
        "case 3": Fault(500, headers={"x-should-retry": "false"}),
        "case 4": Fault(400, "content_filter"),
    }
    write_csv(Path("in.csv"), CASES[:6])
    for fault in (Fault(403), Fault(500)):
        server.script = lambda seen, fault=fault: fault
        with pytest.raises(momha.StoppedError, match="0 of 6 rows"):
            predict("in.csv", "out.jsonl", retries=0)
    server.script = lambda seen: faults.get(seen.query, "login")
    assert predict("in.csv", "out.jsonl", retries=0).failed == 4
    rows = json_lines("out.jsonl")
    assert [row["prediction"] for row in rows] == ["login", None, None, None, None, "login"]
    for row, cause in zip(rows[1:5], ["flagged", "HTTP 500", "HTTP 500", "content filter"], strict=True):
        assert cause in row["error"] and server.url not in row["error"]


def test_a_server_that_fails_on_one_row_never_makes_a_score(model, server):
    server.script = lambda seen: Fault(500) if "case 2" in seen.query else "login"
    Path("ask.py").write_text(ASK_OR_FAIL)
    rows = [case | {"label": "ab"[at % 2]} for at, case in enumerate(CASES)]
    with pytest.raises(momha.StoppedError, match="HTTP 500"):
        momha.evaluate("ask.py", rows, split="all", model=model.model_copy(update={"retries": 0}), progress=False)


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
    server.script = lambda seen: Fault(404) if seen.query == "case 4" else right_label(seen)
    with pytest.raises(momha.StoppedError, match=r"(?s)row 5.*4 of 12 rows"):
        predict("in.csv", "out.jsonl", concurrency=1)
    for file, cause in (("in.csv", "input changed"), ("shipped/harness.py", "export changed")):
        before = Path(file).read_bytes()
        Path(file).write_bytes(before + b"# case 12\n")
        with pytest.raises(momha.InputError, match=cause):
            predict("in.csv", "out.jsonl")
        Path(file).write_bytes(before)
    server.script = right_label
    with pytest.raises(momha.BudgetError, match=r"2,500 tokens.*carries on"):
        predict("in.csv", "out.jsonl", max_tokens=2500, concurrency=3)
    with open("out.jsonl.momha-progress", "a") as journal:
        journal.write('[11, {"predi')
    assert not Path("out.jsonl").exists() and predict("in.csv", "out.jsonl").resumed > 4
    assert [row["prediction"] for row in json_lines("out.jsonl")] == ["billing", "login", "shipping"] * 4
    times = Counter(seen.query for seen in server.answered)
    assert len(times) == 12 and times.total() <= 12 + 2 * CHECKS and times["case 11"] == 1


def stop_at_row_9(server, **options):
    script, server.script = server.script, lambda seen: Fault(404) if seen.query == "case 8" else script(seen)
    write_csv(Path("in.csv"), CASES)
    with pytest.raises(momha.StoppedError, match="8 of 12 rows"):
        predict("in.csv", "out.jsonl", concurrency=1, **options)
    server.script = script


def test_no_reply_or_input_stays_once_the_output_is_whole(shipped, server):
    server.script = lambda seen: f"confidential reply to {seen.query}"
    stop_at_row_9(server, confined=True)
    assert "confidential" not in stored_text("cache")
    assert predict("in.csv", "out.jsonl", confined=True).resumed == 8
    assert json_lines("out.jsonl")[11]["prediction"] == "confidential reply to case 11"
    assert "confidential" not in stored_text("cache") and "case 1" not in stored_text("cache")
    assert {path.name for path in Path().iterdir()} - {"cache"} == {"in.csv", "out.jsonl", "shipped"}


def test_earlier_answers_are_dropped_if_the_model_has_changed(shipped, server):
    stop_at_row_9(server)
    server.script = lambda seen: "another"
    done = predict("in.csv", "out.jsonl")
    assert {row["prediction"] for row in json_lines("out.jsonl")} == {"another"}
    assert done.resumed == 0 and "8 rows had been answered under a minute ago. The model has changed" in done.in_words()


def test_a_progress_file_of_the_last_release_is_carried_on(server):
    with tarfile.open(Path(__file__).parents[1] / "stored/export-format-3.tar.gz") as archive:
        archive.extractall(filter="data")
    done = momha.predict("export", "in.csv", "out.jsonl", base_url=server.url, progress=False)
    assert (done.resumed, [seen.query for seen in server.seen]) == (2, ["case 2"])
    assert [row["prediction"] for row in json_lines("out.jsonl")] == ["billing", "login", "shipping"]


@pytest.mark.parametrize(
    ("texts", "status"),
    [(["fail 1", "fail 2"], 1), (["fail 1", "fail 2", "case 1"], 1), (["fail 1", "case 1", "case 2", "", "", ""], 0)],
)
def test_the_status_is_not_0_if_most_rows_fail(shipped, texts, status):
    write_csv(Path("in.csv"), [{"id": at, "text": text} for at, text in enumerate(texts)])
    done = cli("predict", "shipped", "in.csv", "--out", "out.jsonl", "--json")
    assert done.returncode == status and json.loads(done.stdout)["ok"] == (not status)
    assert "told to fail" in json_lines("out.jsonl")[0]["error"]


def test_python_raises_if_no_row_is_answered(shipped):
    write_csv(Path("in.csv"), [{"text": "fail"}])
    with pytest.raises(momha.HarnessError, match=r"(?s)No row got an answer.*told to fail"):
        predict("in.csv", "out.jsonl")


def test_rows_that_a_quota_refused_are_asked_for_again(shipped, server):
    write_csv(Path("in.csv"), CASES)
    server.script = lambda seen: Fault(403) if seen.query in ("case 9", "case 10", "case 11") else seen.query
    first = predict("in.csv", "out.jsonl")
    assert (first.ok, first.failed) == (False, 3) and "--overwrite asks only for those" in first.in_words()
    server.script = lambda seen: seen.query
    again = predict("in.csv", "out.jsonl", overwrite=True)
    assert (again.ok, again.failed, again.resumed) == (True, 0, 9) and not list(Path().glob("out.jsonl.*"))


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
    assert (done["rows"], done["resumed"], done["spent"]["calls"]) == (12, 5, 7 + 5)  # The 5 are checked.
    assert Counter(seen.query for seen in server.seen) == {f"case {at}": 2 if at <= 5 else 1 for at in range(12)}
