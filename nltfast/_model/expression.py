"""The pieces of an equation, as text."""

import keyword

import numpy as np

from nltfast._support.arrays import Array

_GROUP = 12


def variable(name: str) -> str:
    plain = name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else "`" + name.replace("`", "``") + "`"


def affine(text: str, centre: float, scale: float) -> str:
    """(text - centre) / scale."""
    if centre:
        text = f"({text} {'-' if centre > 0 else '+'} {abs(centre)!r})"
    return text if scale == 1 else f"({text} / {scale!r})"


def signed(value: float, factors: list[str]) -> str:
    return f"{'-' if value < 0 else '+'} {' * '.join([repr(abs(value)), *factors])}"


def joined(pieces: list[str]) -> str:
    """A parser goes one level deeper for each signed piece, so long sums are nested in brackets."""
    if len(pieces) > 2 * _GROUP:
        starts = range(0, len(pieces), _GROUP)
        return joined([f"+ ({joined(pieces[i : i + _GROUP])})" for i in starts])
    text = " ".join(pieces) or "+ 0.0"
    return text[2:] if text[0] == "+" else "-" + text[2:]


def broken_line(text: str, knots: Array, values: Array) -> str:
    """A line that is flat at both ends is a constant and an abs for each change of slope."""
    bends = np.diff(np.r_[0.0, np.diff(values) / np.diff(knots), 0.0]) / 2
    pieces = [signed(float(values[0] / 2 + values[-1] / 2), [])]
    for knot, bend in zip(knots.tolist(), bends.tolist(), strict=True):
        distance = affine(text, knot, 1.0)
        pieces.append(signed(bend, ["abs" + (distance if knot else f"({distance})")]))
    return f"({joined(pieces)})"
