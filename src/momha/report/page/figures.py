"""Numbers as the page writes them."""


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def whole(number: float) -> str:
    return f"{number:,.0f}"


def signed(number: float) -> str:
    return f"{round(number, 1) + 0.0:+,.1f}".replace("-", "\N{MINUS SIGN}")


def dollars(usd: float | None) -> str:
    if usd is None:
        return "price unknown"
    if 0 < usd < 0.0001:
        return "under $0.0001"
    return f"${usd:,.{4 if 0 < usd < 0.1 else 2}f}"


def compact(number: float) -> str:
    """For an axis."""
    size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(number) >= pair[0]), (1, ""))
    return f"{number / size:.10f}".rstrip("0").rstrip(".") + suffix
