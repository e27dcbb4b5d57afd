"""`doctor`'s checks of one model and its key."""

import re
from typing import Any

from momha.api.findings import Finding, failed, passed, skipped
from momha.base.errors import InputError, MomhaError
from momha.models.budget import Charge, Ledger
from momha.models.calls import PLAINEST_REQUEST, PLAINEST_TEXT, TransientError
from momha.models.config import Model
from momha.models.embedded.requirements import check_runnable
from momha.models.embedded.sources import at_hand
from momha.models.prices import Price
from momha.models.providers import check_name, connect_for_task

_SECONDS = 30
_KEY_FAULT = re.compile(r"HTTP 40[13]|needs a key|needs the variable|into an HTTP header")
_FIXES = {
    r"HTTP 402|quota|credit|billing": "Add credit to the account, or use another key.",
    r"HTTP 404": "Check the model's name, and the base URL: most end in /v1.",
    r"HTTP (429|5\d\d)": "The provider is busy or down. Try again later.",
    r"no reply from": "Check the base URL, that the server runs, and any proxy or certificate variables.",
    r"": "Check --model and --base-url, or [model] in momha.toml.",
}


async def check_model(role: str, model: Model, needs_price: bool, ledger: Ledger) -> list[Finding]:
    name, key = f"{role} model".strip(), f"{role} key".strip()
    if model.provider == "local":
        return [_local(name, model), passed(key, "A local model needs none.")]
    variable = None
    try:
        quick = model.model_copy(update={"timeout": min(model.timeout, _SECONDS)})
        provider: Any = connect_for_task(quick)
        variable, model = provider.key_variable, provider.model
        try:
            price = await _call_once(provider, model, ledger)
        finally:
            await provider.close()
    except (MomhaError, TransientError) as error:
        if _KEY_FAULT.search(str(error)):
            fix = f"Set {variable or 'that variable'} to a key that may use {model.name}."
            return [skipped(name, f"{model.name} needs a working key first."), failed(key, error, fix)]
        fix = next(fix for sign, fix in _FIXES.items() if re.search(sign, str(error)))
        return [failed(name, error, fix), skipped(key, "The model has to answer first.")]
    accepted = passed(key, "The server accepted it." if provider.key else f"{variable} is not set, and not needed.")
    if needs_price and not price.known:
        fault = f"{model.name} answers, but counting in dollars needs its price."
        return [failed(name, fault, "Give --input-price and --output-price, or set them in momha.toml."), accepted]
    unpriced = " Its price is unknown, so costs are shown in tokens." * (not price.known)
    return [passed(name, f"{model.name} at {model.base_url} answered one paid call.{unpriced}"), accepted]


async def _call_once(provider: Any, model: Model, ledger: Ledger) -> Price:
    """Past the gateway, whose cache would hide a key that has since expired, and which would retry."""
    if model.task == "embed":
        vectors = await provider.embed([PLAINEST_TEXT])
        sent, written, estimated = vectors.billed_tokens or sum(vectors.tokens), 0, not vectors.billed_tokens
    else:
        reply = await provider.complete(PLAINEST_REQUEST, seed=0)
        sent, written, estimated = reply.input_tokens, reply.output_tokens, reply.usage_estimated
    price = Price(model)
    usage = {"input_tokens": sent, "output_tokens": written, "usage_estimated": estimated}
    ledger.record(Charge(role="probe", purpose="doctor", model=model.name, usd=price.usd(sent, written), **usage))
    return price


def _local(name: str, model: Model) -> Finding:
    try:
        check_name(model)
        check_runnable(model)
    except InputError as error:
        return failed(name, error, "Do as that says, or name another model.")
    try:
        found = at_hand(model.served_name, model.task)
    except InputError as error:
        return failed(name, error, "Name a GGUF file, a model's folder, or a hub id after local/.")
    if found is None:
        return passed(name, f"{model.name} is not on this machine yet. The first run downloads it.")
    return passed(name, f"{model.name} is at {found[1]}. It was not started.")
