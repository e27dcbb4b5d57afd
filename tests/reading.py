"""Scripted models that also answer the call that reads a reply."""

import json
import re


def reply_to_read(seen):
    """None if the request is not that call."""
    found = re.search(r"<reply>\n(.*)\n</reply>", seen.body["messages"][0]["content"], re.DOTALL)
    return found and found[1]


def with_reader(script, read=lambda _: None):
    """`read(reply)` gives a choice, the whole object that is asked for, or None for a reply with no answer."""

    def answer(seen):
        if (reply := reply_to_read(seen)) is None:
            return script(seen)
        meaning, fields = read(reply), seen.schema["properties"]
        if meaning is None and "answer" in fields:
            meaning = fields["answer"].get("enum", [""])[-1]
        if meaning is None:
            meaning = dict.fromkeys(fields)
        return json.dumps(meaning if isinstance(meaning, dict) else {"answer": meaning})

    return answer
