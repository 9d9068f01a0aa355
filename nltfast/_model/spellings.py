"""The forms in which a table may hold a level, which equations and SQL must all recognise."""

import re
import unicodedata

import numpy as np

_BOOLEANS = {"True": ["true", "TRUE"], "False": ["false", "FALSE"]}


def is_date(level: str) -> bool:
    return re.fullmatch(r"\d{4}-\d\d-\d\d(T[\d:.]+)?", level) is not None


def other_texts(level: str) -> list[str]:
    """Those of a date, of a truth value, and of letters whose accents are stored apart."""
    if is_date(level):
        return [level.replace("T", " ") if "T" in level else f"{level} 00:00:00"]
    apart = unicodedata.normalize("NFD", level)
    return [apart] if apart != level else _BOOLEANS.get(level, [])


def other_numbers(level: str) -> list[float]:
    """What a level that is a number, such as 0.1, is worth in a column of float32."""
    if "." not in level or len(level) > 20:
        return []
    single = np.float32(level)
    return [float(single)] if str(single) == level and float(single) != float(level) else []
