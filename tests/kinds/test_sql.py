import sqlite3
from contextlib import closing
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Say
from support import harness, write_csv

import momha
from momha.kit import compact_schema, extract_sql, mend_sql, prune_schema

SHOP = """
CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, age INT, city TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, person INT REFERENCES people(id), total REAL);
CREATE TABLE notes ("group" TEXT);
INSERT INTO people VALUES (1, 'Ann', 30, 'Oslo'), (2, 'Bob', 30, 'Rome'), (3, 'Cy', 20, 'Oslo'), (4, 'Di', 10, NULL);
INSERT INTO orders VALUES (1, 1, 0.1), (2, 1, 0.2), (3, 2, 5);
INSERT INTO notes VALUES (CAST(x'ff41' AS TEXT));
"""
NAMES, BY_AGE = "SELECT name FROM people", "SELECT name FROM people ORDER BY age DESC"
NOBODY = 'SELECT name FROM people WHERE city = "Bern"'
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
JOINED = "SELECT name FROM people JOIN orders ON person = people.id WHERE total > 1"
CASES = [  # The answer, the prediction and its fault.
    (NAMES, f"{NAMES} ORDER BY name DESC;", None),
    (f"SELECT name FROM ({BY_AGE})", f"{NAMES} ORDER BY age", None),
    ("SELECT name, age FROM people", "SELECT age * 1.0, name FROM people", None),
    ("SELECT name, id FROM people", "SELECT name, 5 - id FROM people", "wrong-rows"),
    ("SELECT age FROM people", "SELECT DISTINCT age FROM people", "wrong-rows"),
    ("SELECT sum(total) FROM orders WHERE person = 1", "SELECT 0.3 FROM orders LIMIT 1", None),
    ("SELECT id + 1e13 FROM people", "SELECT id + 1e13 + 1 FROM people", "wrong-rows"),
    ("SELECT * FROM notes", 'SELECT "group" FROM notes', None),
    ("SELECT count(*) FROM people", "SELECT 4", "reads-no-table"),
    (NAMES, "SELECT value FROM people, json_each(json_array(name))", None),
    (NAMES, "SELECT * FROM people", "wrong-columns"),
    (BY_AGE, f"{BY_AGE}, name DESC", None),
    (BY_AGE, f"{NAMES} ORDER BY age", "wrong-order"),
    (f"{BY_AGE} LIMIT 1", f"{BY_AGE}, name DESC LIMIT 1", None),
    (f"{BY_AGE} LIMIT 1 OFFSET 1", f"{NAMES} WHERE id = 1", None),
    (f"{BY_AGE} LIMIT 1", f"{NAMES} WHERE id = 3", "wrong-rows"),
    ("SELECT name, age AS a FROM people ORDER BY -a", "SELECT age, name FROM people ORDER BY 1 DESC, 2 DESC", None),
    (
        "SELECT age, name FROM people UNION SELECT age, name FROM people ORDER BY age",
        "SELECT age, name FROM people ORDER BY 1, 2 DESC",
        None,
    ),
    (NOBODY, "select p.name from People p where p.city = 'Bern'", None),
    (NOBODY, f"{NAMES} WHERE city = 'Graz'", "no-rows"),
    (NOBODY, f"{NAMES} WHERE 0", "no-rows"),
    (NOBODY, "SELECT 1 WHERE 0", "reads-no-table"),
    *((NOBODY, nothing, "no-query") for nothing in ("", "-- no", None, 3, [NOBODY])),
    *(
        (NOBODY, write, "not-read-only")
        for write in ("DELETE FROM people", "ATTACH '{tmp}/new.db' AS a", "VACUUM INTO '{tmp}/new.db'")
    ),
    (NOBODY, "PRAGMA user_version = 3", "not-read-only"),
    (NAMES, f"{NAMES}; DROP TABLE people", "sql-error"),
    (NAMES, "SELECT load_extension('none')", "sql-error"),
    (NAMES, "SELECT \0", "sql-error"),
    (NAMES, "SELECT zeroblob(1e9) FROM people", "query-too-big"),
    (NAMES, f"{ENDLESS} SELECT ({NAMES}) FROM n", "wrong-rows"),
]


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "all" / "shop" / "shop.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"BEGIN; {SHOP} COMMIT;")
    return path


@pytest.fixture
def faults(evaluate, shop):
    def score(cases):
        given = [p.format(tmp=shop.parent) if isinstance(p, str) else p for _, p, _ in cases]
        rows = [{"question": str(at), "query": answer} for at, (answer, _, _) in enumerate(cases)]
        source = harness('return {"prediction": GIVEN[int(example["question"])]}', f"GIVEN = {given!r}")
        traces = evaluate(source, momha.Task(rows, databases=shop), split="all").traces
        assert all(trace.score == (trace.fault is None) for trace in traces)
        found = {int(trace.inputs["question"]): trace.fault for trace in traces}
        return [(answer, prediction, found[at]) for at, (answer, prediction, _) in enumerate(cases)]

    return score


def questions(count, query=NAMES):
    extra = {"sql": {"select": []}, "query_toks": query.split(), "question_toks": ["Who"]}
    return [
        {"db_id": "shop", "question": f"Which people, of Rome? ({n})", "query": query, **extra} for n in range(count)
    ]


def test_results_are_compared_and_nothing_is_written(faults, shop):
    before = shop.read_bytes()
    assert faults(CASES) == CASES
    assert shop.read_bytes() == before
    assert list(shop.parent.iterdir()) == [shop]


@pytest.mark.slow
def test_time_and_memory_are_bounded(faults):
    cases = [
        (NAMES, f"{ENDLESS} SELECT count(*) FROM n", "query-timeout"),
        (NAMES, f"{ENDLESS} SELECT zeroblob(1e7) || i FROM n ORDER BY 1", "query-too-big"),
        (NAMES, NAMES, None),
    ]
    assert faults(cases) == cases


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": "SELECT nope FROM people"}, "row 2.*no such column"),
        ({"query": "DELETE FROM people"}, "only a query that reads"),
        ({"db_id": "../all/shop/shop"}, "plain name"),
        ({"db_id": "other"}, "no database 'other'"),
        ({"db_id": ""}, "must name one"),
        ({"db_id": "junk"}, "not a database"),
    ],
)
def test_a_bad_row_is_refused_before_any_call(optimize, server, shop, change, message):
    (shop.parents[1] / "junk.db").write_text("plain text " * 50)
    rows = questions(12)
    rows[1] |= change
    with pytest.raises(momha.InputError, match=message):
        optimize(momha.Task(rows, databases=shop.parents[1]))
    assert not server.seen


def test_no_run_mixes_scores_from_a_database_before_and_after_a_change(optimize, server, shop):
    database = shop.rename(shop.with_suffix(".sqlite3"))
    rows = [{**row, "query": f"{NAMES} WHERE age > -{n}"} for n, row in enumerate(questions(12))]
    server.script = lambda seen: NAMES
    optimize(momha.Task(rows, databases=shop.parents[1]), proposer="none")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE people SET name = 'Eve' WHERE id = 1")
    for go_on in (momha.resume, momha.finish, partial(momha.submit, harness="run/history/0000-baseline")):
        with pytest.raises(momha.InputError, match="has changed"):
            go_on("run", progress=False)
    momha.resume("run", stored_rows=True, progress=False)
    assert momha.finish("run", progress=False).best.accuracy == 1


def test_databases_are_asked_for():
    with pytest.raises(momha.InputError, match="needs --databases"):
        momha.harness("zero-shot", momha.Task(questions(12)))


@pytest.mark.parametrize(
    ("name", "shown", "tables", "calls"),
    [
        ("annotated-schema", "city TEXT, -- e.g. 'Rome', 'Oslo'", 3, 1),
        ("pruned-schema", "CREATE TABLE people", 1, 1),
        ("compact-schema", 'orders(id, person -> people, total)\nnotes("group")', 0, 1),
        ("mend-names", "CREATE TABLE people", 3, 1),
        ("run-and-repair", '"group" TEXT', 3, 1),
        ("conditional-verification", "-- e.g. '?A'", 3, 2),
    ],
)
def test_named_harnesses(evaluate, server, shop, name, shown, tables, calls):
    server.script = lambda seen: (
        Say("SELECT name", truncated=True) if "Check" in seen.query else f"```sql\n{JOINED}\n```"
    )
    source = momha.harness(name, momha.Task(questions(12), databases=shop.parents[1])).source
    (trace,) = evaluate(source, momha.Task(questions(1, JOINED), databases=shop.parents[1]), split="all").traces
    assert (trace.score, len(trace.calls), list(trace.inputs)) == (1, calls, ["question", "db_id", "schema"])
    system = server.seen[0].body["messages"][0]["content"]
    assert shown in system
    assert system.count("CREATE") == tables


ON_ORDERS = "FROM orders JOIN people ON orders.person = people.id"
KEPT = (
    *(NAMES, NOBODY, "SELECT nome, salary FROM people", "SELECT FROM", "SELECT 'a = ''Ann'' or so'"),
    *("SELECT age FROM people WHERE city = 'rome'", "SELECT total FROM orders WHERE person = 'Ann'"),
    *(f"SELECT id {ON_ORDERS}", "SELECT parent_id FROM people", "SELECT last_name FROM people"),
)
MENDED = {
    "SELECT nome FROM peoples WHERE city != 'nome'": "SELECT name FROM people WHERE city != 'nome'",
    "SELECT name FROM orders WHERE total > 1": f"SELECT name {ON_ORDERS} WHERE total > 1",
    "SELECT p.total FROM people p": "SELECT orders.total FROM people p JOIN orders ON orders.person = p.id",
    f"SELECT orders.city {ON_ORDERS}": f"SELECT people.city {ON_ORDERS}",
    "SELECT id FROM people a JOIN people b ON a.id = b.id": "SELECT a.id FROM people a JOIN people b ON a.id = b.id",
    **dict(zip(KEPT, KEPT, strict=True)),
}


def test_names_and_joins_are_mended_without_a_second_call(evaluate, server, shop):
    written = list(MENDED)
    server.script = lambda seen: f"```sql\n{written[int(seen.query.split()[0])]}\n```"
    rows = [{"question": f"{at} Ann of Rome", "query": NAMES} for at in range(len(written))]
    source = momha.harness("mend-names", momha.Task(rows, databases=shop)).source
    traces = evaluate(source, momha.Task(rows, databases=shop), split="all").traces
    assert {written[int(trace.inputs["question"].split()[0])]: trace.prediction for trace in traces} == MENDED
    assert len(server.seen) == len(written)


@pytest.fixture
def flights(tmp_path):
    with closing(sqlite3.connect(tmp_path / "flights.sqlite")) as connection:
        connection.executescript("""
            CREATE TABLE airports (code TEXT PRIMARY KEY, country TEXT);
            CREATE TABLE flights (
                origin TEXT REFERENCES airports(code), destination TEXT REFERENCES airports(code),
                min_price INT, fare_2023 INT
            );
            INSERT INTO airports VALUES ('Oslo', 'NO');
            INSERT INTO flights VALUES ('Oslo', 'Paris', 80, 90);
        """)
    return tmp_path / "flights.sqlite"


@pytest.mark.parametrize(
    ("name", "tables"),
    [("mend-names", "flights"), ("conditional-verification", "flights JOIN airports ON code = origin")],
)
def test_a_query_that_rightly_finds_nothing_keeps_its_meaning(evaluate, server, flights, name, tables):
    right = f"SELECT min_price FROM {tables} WHERE origin = 'Paris'"
    server.script = lambda seen: right.replace("WHERE origin", "WHERE destination") if "[]" in seen.query else right
    task = momha.Task(
        [{"question": f"Flights from Paris? ({n})", "query": right} for n in range(12)], databases=flights
    )
    assert {trace.prediction for trace in evaluate(momha.harness(name, task).source, task).traces} == {right}


def test_a_query_that_fails_is_not_mended_into_another_question(evaluate, server, flights):
    written = [f"SELECT {column} FROM flights" for column in ("max_price", "fare_2024", "country")]
    server.script = lambda seen: written[int(seen.query) % 3]
    task = momha.Task([{"question": str(n), "query": "SELECT * FROM flights"} for n in range(12)], databases=flights)
    traces = evaluate(momha.harness("mend-names", task).source, task, split="all").traces
    assert {trace.prediction for trace in traces} == set(written)


def test_two_empty_results_match_only_under_the_same_conditions(faults):
    old, rich = f"{NAMES} WHERE age > 50 AND city = 'Bern'", "SELECT person FROM orders WHERE total > 9"
    both = f"{NAMES} WHERE name = 'Oslo' AND city = 'Ann'"
    cases = [
        (old, f"{NAMES} WHERE ('Bern' = people.city) AND NOT age <= 50.0", None),
        (old, f"{NAMES} WHERE city IN ('Bern') AND 50 < age ORDER BY name", None),
        (old, old.replace(">", "<"), "no-rows"),
        (old, old.replace("=", "!="), "no-rows"),
        (old, old.replace("AND", "OR"), "no-rows"),
        (old, f"{old} AND 0", "no-rows"),
        (old, f"{old} LIMIT 0", "no-rows"),
        (both, f"{NAMES} WHERE name = 'Cy' AND city = 'Ann' AND 'Oslo'", "no-rows"),
        (f"{NAMES} WHERE name = 'Eve' AND city = 'Bern'", f"{NAMES} WHERE city = 'Eve' AND name = 'Bern'", "no-rows"),
        (f"{NAMES} WHERE id IN ({rich})", JOINED.replace("> 1", "> 9"), None),
        (f"{NAMES} WHERE age BETWEEN 60 AND 70", f"{NAMES} WHERE age >= 60 AND age <= 70", None),
        (f"{NAMES} GROUP BY name HAVING count(*) > 1", f"{NAMES} GROUP BY name HAVING count(*) < 1", "no-rows"),
        (
            f"{NAMES} WHERE age > (SELECT max(age) FROM people)",
            f"{NAMES} WHERE age < (SELECT min(age) FROM people)",
            "no-rows",
        ),
    ]
    assert faults(cases) == cases


@given(st.text("SELECT FROM JOIN peoplnam.'=\"(), ", max_size=40), st.text(max_size=20))
def test_a_query_that_never_runs_and_a_schema_of_another_form_are_kept(sql, words):
    schema, refused = "CREATE TABLE people (\n  name TEXT\n);", {"error": "no such column: nam", "rows": []}
    assert mend_sql(sql, schema, {"people": {"name": ["nam"]}}, lambda _: refused) == sql
    assert compact_schema(f"{schema}\n-- {words}") == f"{schema}\n-- {words}"


def test_a_search_around_a_prompt_finds_repair_and_ships(optimize, server, shop, tmp_path):
    server.script = lambda seen: NAMES if "no such column: who" in seen.query else "SELECT who FROM people"
    data = write_csv(tmp_path / "asked.csv", [{"query": f"Who is there? ({n})", "sql": NAMES} for n in range(20)])
    (tmp_path / "prompt.txt").write_text("SQL for: {query}")
    optimize(momha.Task(data, databases=shop), prompt=tmp_path / "prompt.txt", candidates=2)
    moved = shop.rename(tmp_path / "moved.db")
    with momha.load(tmp_path / "run" / "best", databases=moved) as shipped:
        assert shipped("Who?")["prediction"] == NAMES
    system, asked, *_ = (message["content"] for message in server.seen[-1].body["messages"])
    assert "FOREIGN KEY (person) REFERENCES people(id)" in system
    assert asked == "SQL for: Who?"


@pytest.mark.parametrize(
    ("reply", "truncated", "query"),
    [
        ("Try ```sql\nSELECT 1\n``` or rather\n```\nSELECT ';';\n```", False, "SELECT ';'"),
        ("We select it with `SELECT a FROM t` and `b`.", False, "SELECT a FROM t"),
        ("with t as (select 1) select * from t\n\nThis works.", False, "with t as (select 1) select * from t"),
        ("```sql\nSELECT 1\n```\nIt gi", True, "SELECT 1"),
        ("```sql\nSELECT a FROM t", True, ""),
        ("Perhaps SELECT 1; but no, it", True, ""),
        ("I cannot.", False, ""),
    ],
)
def test_the_query_in_a_reply(reply, truncated, query):
    assert extract_sql(reply, truncated) == query


def test_pruning_keeps_the_table_that_joins():
    tables = {
        "actors": "age INT",
        "films": "title TEXT",
        "roles": "a REFERENCES actors,\n  f REFERENCES films",
        "z": "y",
    }
    schema = "\n".join(f"CREATE TABLE {name} (\n  {columns}\n);" for name, columns in tables.items())
    assert prune_schema(schema, "Which actor is in that film?") == schema.partition("\nCREATE TABLE z")[0]
    assert prune_schema(schema, "Anything") == schema
