"""What a task's tests printed. It may quote them, so it goes only to the cache, which no proposer or harness reads."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from momha.base.storage import cache_folder, write_text

_MOST_FILES = 1000
_DOWNLOAD_FAILED = re.compile(
    r"^(?:E: Failed to fetch |W: Failed to fetch |curl: \((?:5|6|7|18|28|35|52|56)\) |curl: \(22\) .*(?:429|5\d\d)"
    r"|wget: unable to resolve host|fatal: unable to access 'http|npm (?:ERR!|error) (?:network|code EAI_AGAIN)"
    r"|WARNING: Retrying \(Retry\(total=0|ERROR: Could not install packages .*HTTPS?ConnectionPool"
    r"|pip\._vendor\.urllib3\.exceptions\.|(?:error:|\s*\u00d7) (?:Failed to (?:download|fetch)|Request failed after))",
    re.MULTILINE,
)
_TESTS_RAN = re.compile(r"\b\d+ (?:passed|failed)\b|^Ran \d+ tests?\b", re.MULTILINE)


def shows_failed_download(output: str) -> bool:
    return bool(_DOWNLOAD_FAILED.search(output)) and not _TESTS_RAN.search(output)


def folder() -> Path:
    return cache_folder() / "verifier"


def keep(task: Path, ending: str, output: str) -> None:
    """The oldest files make room. A score does not depend on this."""
    with suppress(OSError):
        folder().mkdir(exist_ok=True)
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}-{task.name[:50]}-{ending}.log"
        write_text(folder() / name, output)
        for old in sorted(folder().glob("[!.]*.log"))[:-_MOST_FILES]:
            old.unlink(missing_ok=True)
