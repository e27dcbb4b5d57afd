"""Getting structure out of free text."""

import json
from typing import Any

import json_repair


def strip_reasoning(reply: str) -> str:
    """The reply after its `<think>` block. One that was cut off while thinking holds no answer."""
    if "</think>" in reply:
        return reply.rpartition("</think>")[2].lstrip()
    return "" if reply.lstrip().startswith("<think>") else reply


def parse_json(reply: str) -> Any:
    """The JSON value in a reply, despite code fences, chatter or small slips; None if there is none."""
    reply = strip_reasoning(reply)
    for parse in (json.loads, json_repair.loads):
        try:
            value = parse(reply)
        except (ValueError, RecursionError):
            continue
        return None if value == "" else value
    return None
