"""The call cache's file: whose replies it holds, its damage, its age and its deletion."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from asking import CHECKS, TARGET, ask, case, in_command
from scripted import Fault
from support import ASK, cli, right_label, stored_text, tickets

import momha
from momha.base.files import cache_folder

MANY = range(20)
DAY = 86_400


def in_cache(statement):
    with closing(sqlite3.connect(cache_folder() / "calls.sqlite", isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def embed(model, server, **settings):
    server.script = lambda seen: json.dumps({"data": [{"embedding": [1, 0, 0]}] * len(seen.body["input"])}).encode()
    return in_command({"embed": model}, lambda gateway: gateway.embed(["a", "b"], TARGET), **settings)


def with_headers(model, **headers):
    return model.model_copy(update={"headers": {name.replace("_", "-"): value for name, value in headers.items()}})


def test_two_models_behind_one_url_share_no_reply(evaluate, server, model):
    server.script = lambda seen: right_label(seen) if seen.headers["x-model"] == "large-one" else "wrong"
    source = ASK.replace('["text"]).text', '["text"]).text + self.client.chat(example["text"], model="b").text')
    options = {"model": with_headers(model, X_Model="large-one"), "models": {"b": with_headers(model, X_Model="tiny")}}
    assert all(trace.prediction == trace.target + "wrong" for trace in evaluate(source, **options).traces)


@pytest.mark.parametrize(
    ("provider", "variable", "value"),
    [
        ("openai", "OPENAI_CUSTOM_HEADERS", "X-Virtual-Key: canary-route"),
        ("openai", "OPENAI_ORG_ID", "canary-org"),
        ("openai", "OPENAI_PROJECT_ID", "canary-project"),
        ("azure", "OPENAI_API_VERSION", "canary-preview"),
        ("anthropic", "ANTHROPIC_CUSTOM_HEADERS", "anthropic-beta: canary-beta"),
    ],
)
def test_whatever_may_choose_the_model_keeps_replies_apart(server, monkeypatch, provider, variable, value):
    for key in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(key, "canary-key")
    model = momha.Model(f"{provider}/scripted", base_url=server.url)
    ask(model, MANY)
    monkeypatch.setenv(variable, value)
    assert [ask(model, MANY).calls for _ in range(2)] == [{"target": 20}, {"check": CHECKS}]
    assert "canary" not in stored_text(cache_folder())


def test_a_header_keeps_embeddings_apart(model, server):
    assert [embed(with_headers(model, X_Model=name), server).calls for name in "ab"] == [{"embedding": 1}] * 2


def test_a_header_that_the_server_repeats_as_the_models_name_is_not_stored(model, server):
    answer = {"choices": [{"message": {"content": "kept"}}], "model": "canary", "system_fingerprint": "canary"}
    server.script = lambda seen: json.dumps(answer).encode()
    ask(with_headers(model, X_Model="canary"), [0])
    assert "kept" in stored_text(cache_folder()) and "canary" not in stored_text(cache_folder())


@pytest.mark.parametrize("header", ["Authorization", "X-Api-Key", "X-Auth-Token", "Ocp-Apim-Subscription-Key"])
def test_a_rotated_credential_costs_only_the_check(model, server, header, monkeypatch):
    ask(with_headers(model, **{header: "first"}), MANY)
    monkeypatch.setenv("OPENAI_API_KEY", "rotated")
    assert ask(with_headers(model, **{header: "second"}), MANY).calls == {"check": CHECKS}


def test_two_credentials_in_one_command_are_two_models(model, server):
    async def both(gateway):
        return [await gateway.chat(case(0, model=alias), TARGET) for alias in ("main", "other")]

    server.script = lambda seen: seen.headers["authorization"]
    models = {alias: with_headers(model, Authorization=alias) for alias in ("main", "other")}
    assert [in_command(models, both).texts for _ in range(2)] == [["main", "other"]] * 2


@pytest.mark.parametrize("damage", ["'{\"text\": '", "''", "'[]'", "'{\"text\": 5}'", "CAST(x'ff00' AS TEXT)", "7"])
def test_a_damaged_reply_is_asked_for_again(evaluate, model, damage):
    first = ask(model, MANY)
    in_cache(f"UPDATE replies SET reply = {damage}")
    again = ask(model, MANY)
    assert (again.texts, again.calls) == (first.texts, {"target": 20})
    assert ask(model, MANY).calls == {"check": CHECKS}


def test_a_search_gets_past_damaged_replies(optimize):
    optimize(candidates=0)
    in_cache("UPDATE replies SET reply = 'damaged'")
    assert optimize(candidates=0, out="again").baseline.accuracy == 1


@pytest.mark.parametrize("damage", ["packed = x'00'", "packed = x''", "packed = x'ffffffffffff'", "tokens = 'many'"])
def test_a_damaged_vector_is_asked_for_again(model, server, damage):
    first = embed(model, server)
    in_cache(f"UPDATE vectors SET {damage}")
    again = embed(model, server)
    assert (again.result, again.calls) == (first.result, {"embedding": 1})


@pytest.mark.parametrize("start", [0, 100, 4096, 4 * 4096])
def test_a_damaged_file_is_replaced(model, start):
    first, path = ask(model, range(100)), cache_folder() / "calls.sqlite"
    stored = path.read_bytes()
    path.write_bytes(stored[:start] + b"\x07" * (len(stored) - start))
    assert ask(model, range(100)).texts == first.texts
    assert ask(model, range(100)).calls == {"check": CHECKS}


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"\xff", b'{"format": 1}', b'{"format": 1, "rows": [[]]}'])
def test_a_damaged_opening_is_ignored(evaluate, content):
    evaluate(ASK, tickets(30), split="test")
    (cache_folder() / "openings/damaged.json").write_bytes(content)
    (cache_folder() / "openings/folder.json").mkdir()
    assert any("before" in note or "earlier" in note for note in evaluate(ASK, tickets(30), split="test").notes)


@pytest.mark.parametrize("blocked", ["cache", "cache/momha/calls.sqlite/file", "cache/momha/openings"])
def test_a_search_needs_no_cache_folder(optimize, blocked):
    Path(blocked).parent.mkdir(parents=True, exist_ok=True)
    Path(blocked).write_text("in the way")
    assert optimize(candidates=0).baseline.accuracy == 1


def test_without_a_cache_folder_a_command_says_so_and_pays_once(model):
    Path("cache").write_text("in the way")
    done = ask(model, [0, 0], together=False)
    assert done.calls == {"target": 1} and str(Path("cache").absolute()) in done.gateway.notes[0]


def write_format_1(model, server):
    with closing(sqlite3.connect(cache_folder() / "calls.sqlite")) as db, db:
        db.executescript(
            "CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID; PRAGMA user_version=1;"
        )
        for number in MANY:
            request = {"messages": [{"role": "user", "content": f"case {number}"}], "max_tokens": 2048}
            key = json.dumps([[model.name, server.url, {}], request, 0, ""], separators=(",", ":"))
            db.execute(
                "INSERT INTO replies VALUES (?, ?)", (hashlib.sha256(key.encode()).hexdigest(), '{"text":"old"}')
            )


def test_a_cache_of_format_1_keeps_its_replies_until_the_model_changes(model, server):
    write_format_1(model, server)
    server.script = lambda seen: "old"
    first = ask(model, MANY)
    assert first.calls == {"check": CHECKS} and "of unknown age" in first.gateway.notes[0]
    assert ask(model, MANY[::-1]).calls == {"check": CHECKS}
    server.script = lambda seen: "new"
    ask(model, range(3))
    later = ask(model, MANY[3:])
    assert (set(later.texts), later.calls) == ({"new"}, {"target": 17})


def test_replies_expire(model, server, monkeypatch):
    server.script = lambda seen: "private"
    ask(model, MANY)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 29.5 * DAY)
    assert "from 29 days ago" in ask(model, [0]).gateway.notes[0]
    monkeypatch.setattr(time, "time", lambda: now + 31 * DAY)
    monkeypatch.setenv("MOMHA_CACHE_DAYS", "soon")
    with pytest.raises(momha.InputError, match="MOMHA_CACHE_DAYS"):
        ask(model, [1])
    monkeypatch.delenv("MOMHA_CACHE_DAYS")
    server.script = lambda seen: "new"
    assert ask(model, [1]).calls == {"target": 1}
    assert stored_text(cache_folder()).count("private") == 1


def test_the_cache_is_shown_aged_and_cleared(model, server):
    def command(*options):
        return json.loads(cli("cache", "--json", *options).stdout)

    write_format_1(model, server)
    server.script = lambda seen: "private" if "4" in seen.query else "recent"
    ask(model, [40, 41, 50])
    embed(model, server)
    in_cache(f"UPDATE replies SET stored = stored - {10 * DAY} WHERE reply LIKE '%private%'")
    shown = command()
    assert (shown["replies"], shown["vectors"], shown["undated"], shown["oldest_seconds"] // DAY) == (23, 2, 20, 10)
    with closing(sqlite3.connect(shown["path"])) as other:  # Another command has it open, so its log stays.
        other.execute("SELECT * FROM replies").fetchall()
        aged = command("--older-than", "1w")
        assert (aged["removed"], aged["replies"], aged["vectors"]) == (22, 1, 2)
        assert "private" not in stored_text(cache_folder()) and "recent" in stored_text(cache_folder())
    assert "has 0 replies and 0 vectors" in cli("cache", "--clear").stdout
    assert "recent" not in stored_text(cache_folder())
    assert command("--older-than", "30")["status"] == 2


def test_a_cache_of_its_own_outlasts_a_stop_and_leaves_nothing(model, server, tmp_path):
    from momha.models.cache import delete_cache

    own = tmp_path / "out.csv.momha-calls"
    server.script = lambda seen: Fault(404) if seen.query == "case 19" else "private"
    with pytest.raises(momha.StoppedError):
        ask(model, MANY, together=False, cached=own)
    server.script = lambda seen: "private"
    assert ask(model, MANY, cached=own).calls == {"check": CHECKS, "target": 1}
    assert own.stat().st_mode & 0o077 == 0
    delete_cache(own)
    assert list(tmp_path.iterdir()) == []
