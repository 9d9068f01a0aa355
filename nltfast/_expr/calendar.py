"""The parts of a date, from the seconds that its clock has run since 1970-01-01 00:00."""

from nltfast._expr.nodes import Expr, floor, node

_DAY = 86400


def clock(instant: Expr, offset: Expr, zone: str | None) -> Expr:
    """Their sum. The offset lists hundreds of changes, which a language may know by the zone."""
    return node("clock", instant, offset, data=zone)


def hour(seconds: Expr) -> Expr:
    """From 0 to 23."""
    return floor(seconds % _DAY / 3600)


def weekday(seconds: Expr) -> Expr:
    """From 0 for Monday."""
    return (floor(seconds / _DAY) + 3) % 7


def month(seconds: Expr) -> Expr:
    """From 1 for January. Years are counted from 1 March, so that a leap day comes last."""
    days = floor(seconds / _DAY) + 719468
    day_of_century = floor((4 * days + 3) % 146097 / 4)
    day_of_year = floor((4 * day_of_century + 3) % 1461 / 4)
    return (floor((5 * day_of_year + 2) / 153) + 2) % 12 + 1
