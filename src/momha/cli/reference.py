"""Writing docs/cli.md from the commands' own help: `python -m momha.cli.reference > docs/cli.md`."""

from typer.testing import CliRunner

from momha.cli.commands import make_app

_WIDTH = 118
_HEAD = "# Command reference\n\nThe program writes this page: `python -m momha.cli.reference > docs/cli.md`.\n"
_IN_FULL = "optimize"


def reference() -> str:
    """Return the page. A group of flags that a command shares with `optimize` is listed only there."""
    app = make_app()

    def help_of(*command: str) -> list[str]:
        shown = CliRunner().invoke(app, [*command, "--help"], prog_name="momha", terminal_width=_WIDTH)
        return shown.output.strip().split("\n\n")

    shared = help_of(_IN_FULL)
    sections = [_section("momha", help_of())]
    for name in (each.name or "" for each in app.registered_commands):
        blocks = help_of(name)
        repeated = [block for block in blocks if block in shared and name != _IN_FULL]
        if repeated:
            headings = ", ".join(block.partition(":")[0] for block in repeated)
            blocks = [*(block for block in blocks if block not in repeated), f"As for {_IN_FULL}: {headings}."]
        sections.append(_section(f"momha {name}", blocks))
    return "\n".join([_HEAD, *sections])


def _section(title: str, blocks: list[str]) -> str:
    text = "\n\n".join(blocks)
    return f"## {title}\n\n```text\n{text}\n```\n"


if __name__ == "__main__":
    print(reference(), end="")
