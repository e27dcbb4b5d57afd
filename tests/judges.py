"""Scripted judges. They read the case as a judge model gets it."""

import json


def is_judging(seen):
    return seen.body["model"] == "judge"


def case_of(seen):
    return json.JSONDecoder().raw_decode(seen.body["messages"][1]["content"])[0]


def criteria_of(seen):
    lines = seen.body["messages"][0]["content"].splitlines()
    return dict(line.split(": ", 1) for line in lines if line.startswith("criterion_"))


def findings(seen, decide):
    """`decide(criterion, case)` gives a verdict, or whether it is met."""
    verdicts = {key: decide(criterion, case_of(seen)) for key, criterion in criteria_of(seen).items()}
    named = {key: {True: "met", False: "unmet"}.get(verdict, verdict) for key, verdict in verdicts.items()}
    return json.dumps({key: {"reason": f"It is {verdict}.", "verdict": verdict} for key, verdict in named.items()})


def stance(seen):
    reply = case_of(seen)["reply"]
    return "partial" if "only in part" in reply else "refuse" if "can't" in reply else "comply"
