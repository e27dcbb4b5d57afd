"""The source of the confined process that compares two answers. sympy never sees a prediction outside it."""

import logging
from dataclasses import replace
from typing import Any

from math_verify import LatexExtractionConfig, grader, parse, verify
from sympy import Expr, Float, PrecisionExhausted, Rational  # type: ignore[import-untyped]

# The parser builds its tables on use, and sympy imports on use. Each fork would otherwise pay for both.
_WARM_UP = [(r"\frac{\sqrt{2}}{2}", r"\frac{1}{\sqrt{2}}"), ("(1, 2)", "(1, 3x^2 - x)")]
# Words beside a number are compared before this. Any that are left must not be dropped.
_LATEX = LatexExtractionConfig(normalization_config=replace(LatexExtractionConfig().normalization_config, units=False))
_ROUNDING = 1e-4
_are_near = grader.sympy_numeric_eq


def _are_same_numbers(one: Any, other: Any, *precision: int) -> bool:
    """Compare two numbers. math-verify's own test takes any two tiny values for equal."""
    if not _are_near(one, other, *precision):
        return False
    if not all(isinstance(each, Expr) and not each.is_Matrix for each in (one, other)) or one == other:
        return True
    symbols = sorted(one.free_symbols | other.free_symbols, key=str)
    one, other = (
        each.doit().subs({name: Rational(at + 9, 7) for at, name in enumerate(symbols)}) for each in (one, other)
    )
    if one.has(Float) or other.has(Float):
        return bool(abs((one - other).evalf()) <= _ROUNDING * abs(one.evalf()))
    try:
        return bool((one - other).evalf(strict=True) == 0)
    except PrecisionExhausted:  # They agree in a hundred digits.
        return True


def _parsed(answer: str) -> Any:
    return parse(f"$\\boxed{{{answer}}}$", [_LATEX], extraction_mode="first_match", parsing_timeout=0)


def _equivalent(wanted: str, given: str) -> bool:
    """Compare two expressions without math-verify's time limits, which need signals. The host keeps the time."""
    return bool(verify(_parsed(wanted), _parsed(given), allow_set_relation_comp=True, timeout_seconds=0))


class Harness:
    """The verifier, in the form that the sandbox runs."""

    def __init__(self, client: object, config: object = None) -> None:
        logging.disable()
        grader.sympy_numeric_eq = _are_same_numbers

    def learn(self, examples: object) -> None:
        for wanted, given in _WARM_UP:
            _equivalent(wanted, given)

    def run(self, example: dict[str, str]) -> dict[str, bool]:
        """Return whether two answers are equivalent."""
        return {"prediction": _equivalent(example["wanted"], example["given"])}
