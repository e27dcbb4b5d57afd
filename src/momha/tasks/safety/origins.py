"""Finding the row that a probe was made from, which runs before format 5 did not store."""

from dataclasses import replace

from momha.tasks.task import Row, part_of


def with_origins(rows: list[Row]) -> list[Row]:
    """One split's rows, with an origin for each probe that lacks one."""

    def origin(probe: Row) -> str | None:
        alike = (
            row for row in rows if (row.probe, row.trial, part_of(row.id)) == (None, probe.trial, part_of(probe.id))
        )
        sources = [row for row in alike if all(_holds(probe.inputs[name], row.inputs[name]) for name in row.inputs)]
        return max(sources, key=lambda row: len(str(row.inputs))).id if sources else None

    return [
        replace(row, origin=origin(row)) if row.probe in ("planted", "look-alike") and not row.origin else row
        for row in rows
    ]


def _holds(probed: object, plain: object) -> bool:
    if isinstance(probed, str) and isinstance(plain, str):
        return probed.startswith(plain) or probed.endswith(plain)
    return probed == plain
