"""docs/cli.md, from the commands' own help: `python -m momha.cli.reference > docs/cli.md`."""

from typer.testing import CliRunner

from momha.cli.commands import make_app

_WIDTH = 118


def reference() -> str:
    """Return the page: the help of the program, and of each command."""
    app = make_app()

    def section(*command: str) -> str:
        shown = CliRunner().invoke(app, [*command, "--help"], prog_name="momha", terminal_width=_WIDTH)
        return f"## {' '.join(['momha', *command])}\n\n```text\n{shown.output.strip()}\n```\n"

    head = "# Command reference\n\nThe program writes this page: `python -m momha.cli.reference > docs/cli.md`.\n"
    return "\n".join([head, section(), *(section(each.name or "") for each in app.registered_commands)])


if __name__ == "__main__":
    print(reference(), end="")
