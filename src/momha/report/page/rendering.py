"""From a run to its page. Every value is escaped, and the page's policy allows only its own script and style."""

import shlex
from base64 import b64encode
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from momha.base.text import counted, one_line, plain
from momha.history.result import Columns
from momha.history.run import Run
from momha.history.transfers import read_transfers
from momha.models.config import MAIN
from momha.report.page import answer, figures, spending
from momha.report.page.blocks import readable
from momha.report.page.charts import frontier_charts, reward_chart
from momha.report.page.confusion import Confusion
from momha.report.page.grid import grid_data, packed_traces
from momha.report.page.sheets import Sheets
from momha.report.page.standing import Standing
from momha.tasks import kinds

_HERE = Path(__file__).parent


def render(run: Run) -> str:
    standing, store, ledger = Standing.of(run), Sheets(run), run.ledger()
    history, result = standing.history, standing.result
    sheets = {each.id: store.sheet(each) for each in history.candidates}
    pair = answer.compared(standing)
    two = dict.fromkeys(filter(None, [standing.best, standing.baseline]))
    labelled = kinds.get(history.info.kind).labelled
    return _template().render(
        record=run.record,
        info=history.info,
        model=run.record.models[MAIN]["name"],
        folder=shlex.quote(run.path.resolve().name),
        written=datetime.now(UTC),
        standing=standing,
        result=result,
        candidates=history.candidates,
        statuses=Counter(each.status for each in history.candidates),
        advice=answer.advice(standing),
        pair=pair,
        gains=answer.gains(standing, *pair) if pair else [],
        serving_cost=answer.serving_cost(run, *pair) if pair else None,
        search_cost=answer.search_cost(run, result.spent if result else ledger.spent),
        columns=Columns.of(history.info),
        notes=answer.notes(run, standing),
        frontier_charts=frontier_charts(standing),
        reward_chart=reward_chart(standing, ledger),
        descent=_descent(standing),
        sheets=sheets,
        grid=grid_data(standing, sheets),
        packs=packed_traces(standing, store, sheets),
        confusions={name: Confusion.of(sheets[name]) for name in two if labelled and sheets[name].answers},
        spent=ledger.spent,
        spending={"Role": spending.by_role(ledger), "Stage": spending.by_stage(ledger)},
        transfers=read_transfers(run)[::-1] if result else [],
    )


def _descent(standing: Standing) -> list[str]:
    """The best's line of first parents, the oldest first."""
    line = list(filter(None, [standing.best]))
    for candidate in reversed(standing.history.candidates):
        if candidate.id in line[:1]:
            line[:0] = candidate.parents[:1]
    return line


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = figures.percent, figures.whole, figures.signed, figures.dollars, counted, one_line, readable
    environment.filters |= {function.__name__: function for function in filters}
    style, script = (
        "\n".join(f.read_text("utf-8") for f in sorted(_HERE.glob(f"{kind}/*.{kind}"))) for kind in ("css", "js")
    )
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    own = {"style": Markup(style), "script": Markup(script), "policy": Markup(policy)}
    return environment.get_template("page.html", globals=own)


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
