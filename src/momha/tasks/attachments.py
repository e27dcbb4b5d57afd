"""Columns that stand for files. A model would get the name, or nothing, in place of what the file holds."""

import mimetypes
import os
import re
from functools import cache
from pathlib import Path

from momha.data.files.frames import Binary
from momha.tasks.files import Record

_MOST = 0.8  # Of the cells that are filled.
_MEDIA = ("image/", "audio/", "video/", "application/pdf")
_PATH = re.compile(r"([a-zA-Z]\w*:(?! ))?[^\n:]{1,300}")
_BASE64 = re.compile(r"(data:[\w/.+-]+;base64,)?(?=.*[+/])(?=.*[a-z])[A-Za-z0-9+/]{500,}={0,2}")


def holds_files(sample: list[Record], name: str, folder: Path) -> bool:
    """Whether a column holds binary data, the names of images and the like, or those of files in `folder`."""
    cells = [cell for record in sample if (cell := record.get(name)) or isinstance(cell, Binary)]
    return bool(cells) and sum(_is_file(cell, folder) for cell in cells) >= _MOST * len(cells)


def _is_file(cell: object, folder: Path) -> bool:
    if isinstance(cell, list):
        return any(_is_file(each, folder) for each in cell[:1])
    if isinstance(cell, dict):  # As Hugging Face keeps an image or a sound.
        return any(_is_file(cell.get(key), folder) for key in ("bytes", "src", "path"))
    if isinstance(cell, Binary):
        return True
    if not isinstance(cell, str | os.PathLike):
        return False
    text = str(cell).strip()
    if text.startswith("data:image/") or _BASE64.fullmatch(text):
        return True
    address = text.partition("?")[0] if text.startswith(("http://", "https://")) else text
    if not (_PATH.fullmatch(address) and Path(address).suffix):
        return False
    is_name = " " not in re.split(r"[/\\]", address)[0]  # A sentence may end in a file's name.
    is_media = (_types().guess_type(address)[0] or "").startswith(_MEDIA)
    return (is_name and is_media) or os.path.isfile(folder / address) or os.path.isfile(address)


@cache
def _types() -> mimetypes.MimeTypes:
    """Python's own table, which is the same on every machine."""
    types = mimetypes.MimeTypes()
    types.add_type("image/webp", ".webp")
    return types
