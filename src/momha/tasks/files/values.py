"""The values of data frames and Parquet files as those of JSON."""

import datetime
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np


class Binary(str):
    """Stands for an image, a sound or other bytes. It is empty, and a column of them is refused as an input."""


def plain_value(value: Any) -> Any:
    """Whatever means "missing" becomes None, and a time becomes ISO text."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.generic | np.ndarray):
        return plain_value(_from_numpy(value))
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, Mapping):
        return {key: plain_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_value, value))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return Binary()
    return Binary() if hasattr(value, "tobytes") else value


def _from_numpy(value: Any) -> object:
    if value.ndim:
        return list(value)
    if value.dtype.kind in "Mm":  # In nanoseconds, it would become a bare number.
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return float(str(value)) if value.dtype.kind == "f" else value.item()


def with_label_names(value: Any, feature: Any) -> Any:
    """`feature` is how Hugging Face describes the value. Its ClassLabel is a number, and -1 for none."""
    if isinstance(feature, list) and feature:
        feature = {"_type": "List", "feature": feature[0]}
    if not isinstance(feature, dict):
        return value
    if feature.get("_type") == "ClassLabel" and isinstance(value, int):
        names = feature.get("names") or []
        return None if value < 0 else names[value] if value < len(names) else value
    inner = feature.get("feature") if isinstance(feature.get("_type"), str) else None
    if isinstance(value, list):
        return [with_label_names(each, inner or feature) for each in value]
    if isinstance(value, dict):
        return {key: with_label_names(each, (inner or feature).get(key)) for key, each in value.items()}
    return value
