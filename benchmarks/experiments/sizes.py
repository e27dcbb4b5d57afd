"""Transfer across model sizes: the harness that one joint search chose, frozen, beside its baseline."""

from functools import partial

from experiments import frozen, intents
from experiments.cells import gain, share, short_name, table
from experiments.setting import LARGE, SMALL, TARGET
from momha.config import Config
from momha.evaluation.statistics import compare, spreads_of

SEARCH = "claims/search/joint-0"
HARNESSES = ("baseline", "best")
# What each model may read. The baseline's label list is read only once, which leaves it about 40 tokens a row.
READ_TOKENS, BASELINE_TOKENS = 6000, 40


def steps(setting):
    for model in _models(setting):
        for harness in HARNESSES:
            yield _step(model, harness), partial(_score, setting, model, harness)


def _models(setting):
    """For another target than the usual one, the two models that were given."""
    return (
        (SMALL, TARGET, LARGE) if setting.model == TARGET else dict.fromkeys((setting.model, setting.reflection_model))
    )


def _step(model, harness):
    return f"sizes/{short_name(model)}/{harness}"


def _task(setting):
    """As many test rows as the time allows, going by the harness's cost on the search rows."""
    rows = setting.scaled(READ_TOKENS / (BASELINE_TOKENS + setting.kept(SEARCH)["best"]["tokens"]))
    return intents.without_probes(setting, test_rows=rows)


def _score(setting, model, harness):
    source = setting.kept(SEARCH)[harness]["source"]
    return frozen.score(setting, _step(model, harness), source, _task(setting), setting.reached(model))


def tables(setting):
    if not (searched := setting.kept(SEARCH)):
        return ""

    def is_done(model, harness):
        return (setting.kept(_step(model, harness)) or {}).get("source") == searched[harness]["source"]

    if not (done := [model for model in _models(setting) if all(is_done(model, each) for each in HARNESSES)]):
        return ""
    dataset, chosen = Config.of(_task(setting), {}).dataset(), searched["best"]
    header = ["Model", "Zero-shot", "Frozen harness", "Gain", "Tokens an example", "Tokens in all"]
    return (
        f"The joint search with seed 0 on {short_name(setting.cheap_model)} chose `{chosen['id']}`. "
        f"Here it runs unchanged on {len(dataset.test)} of that task's "
        "test rows, without probes. Gains are in points, with exact paired intervals.\n\n"
        f"{table(header, [_row(setting, model, dataset) for model in done])}"
    )


def _row(setting, model, dataset):
    found = [setting.kept(_step(model, harness)) for harness in HARNESSES]
    traces = [frozen.traces_of(setting, _step(model, harness), dataset.test) for harness in HARNESSES]
    return [
        short_name(model),
        *(share(spreads_of(each, dataset.test, dataset.info)["accuracy"]) for each in traces),
        gain(compare(*traces, dataset.test, dataset.info)),
        ", ".join(f"{each['tokens']:.0f}" for each in found),
        f"{sum(each['all_tokens'] for each in found):,}",
    ]
