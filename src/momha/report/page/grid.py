"""The data of the examples-by-candidates grid. It is drawn from the search split alone."""

from typing import Any

from momha.base.text import one_line, plain
from momha.history.candidates import Candidate
from momha.report.page.blocks import as_text
from momha.report.page.sheets import NOT_RUN, Sheet, Sheets
from momha.report.page.standing import Standing

MOST_PACKED_BYTES = 25_000_000
_LONGEST_TITLE = 200


def grid_data(standing: Standing, sheets: dict[str, Sheet]) -> dict[str, Any]:
    """The baseline and the best come first, so that they stand side by side."""
    rows = standing.history.search_rows()
    names = dict.fromkeys([*filter(None, [standing.baseline, standing.best]), *sheets])
    return {
        "rows": [
            {
                "id": row.id,
                "text": plain(one_line(" | ".join(map(as_text, row.inputs.values())), _LONGEST_TITLE)),
                "probe": row.probe,
            }
            for row in rows
        ],
        "columns": [
            {"id": name, "marks": "".join(sheets[name].marks.get(row.id, NOT_RUN) for row in rows)}
            for name in names
            if sheets[name].marks
        ],
        "baseline": standing.baseline,
        "best": standing.best,
    }


def packed_traces(standing: Standing, store: Sheets, sheets: dict[str, Sheet]) -> dict[str, str]:
    """As many candidates' as fit: first the notable ones, then the newest."""
    by_id: dict[str, Candidate] = {each.id: each for each in standing.history.candidates}
    room, packs = MOST_PACKED_BYTES, {}
    for name in dict.fromkeys([*standing.notable(), *reversed(by_id)]):
        if sheets[name].marks and sheets[name].packed_size <= room:
            packs[name] = store.packed(by_id[name])
            room -= sheets[name].packed_size
    return packs
