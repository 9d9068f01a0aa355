"""Which conic a polynomial of degree 2 in the plane has as its zeros."""

import decimal
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from nltfast._algebra.exponents import exponents
from nltfast._model.fitted import Fitted
from nltfast._model.model import Model
from nltfast._support.arrays import EPS
from nltfast._support.blas import serial_blas
from nltfast._support.errors import non_negative

Pair = tuple[Decimal, Decimal]

# The value at a far centre is a small difference of huge terms, and weights come in any size.
_WIDE = decimal.Context(prec=120, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_ROUNDING = Decimal(4 * EPS)
# What a fit or a far shift may leave of a weight that should be zero.
_RESIDUE = Decimal("1e-9")
_ZERO, _ONE = Decimal(0), Decimal(1)


@dataclass(frozen=True)
class Conic:
    """The points where w·Φ₂(x) = 0, in the units of the raw inputs. `conic` makes one.

    Attributes
    ----------
    kind : str
        "circle", "ellipse", "hyperbola", "parabola", "line", "parallel lines", "crossing lines",
        "point", or "constant" where the sign is the same everywhere.
    centre : (float, float) or None
        Of a circle, an ellipse, a hyperbola, crossing lines or a point.
    semi_axes : (float, float) or None
        Of a circle or an ellipse, the longer first. Of a hyperbola, the one that reaches the
        curve first.
    angle : float or None
        In radians from the first input's axis towards the second's, in [0, π): the direction of
        the first semi-axis of an ellipse or a hyperbola, of a parabola's axis, of a line, or of
        parallel lines.

    Examples
    --------
    >>> nlt.conic([-4, 0, 0, 1, 0, 4])
    Conic(kind='ellipse', centre=(0.0, 0.0), semi_axes=(2.0, 1.0), angle=0.0)
    """

    kind: str
    centre: tuple[float, float] | None = None
    semi_axes: tuple[float, float] | None = None
    angle: float | None = None


def conic(model_or_w: Any, *, tol: float = 1e-9) -> Conic:
    """Name the boundary w·Φ₂(x) = 0 in the plane, and measure it.

    Parameters
    ----------
    model_or_w : Model or array of shape (6,)
        A model of degree 2 or less in two inputs, or the weights of 1, x₁, x₂, x₁², x₁x₂ and x₂².
        Prefer a model to its `w`: float64 weights cannot tell a curve from a point once its size
        is under about 10⁻⁷ of its distance from the origin.
    tol : float
        How near a special kind counts as that kind. The default suits exact weights; for a
        boundary learned from labels, try 0.05.

        An ellipse is a circle if its semi-axes differ by at most this share. The quadratic part
        is that of a parabola if one eigenvalue is at most this share of the other.

        A model is judged with each input's fitted range taken as [-1, 1], so that units do not
        matter. There, a bend that is at most this share of the slope leaves a line, and a slope
        or a value that is at most this share of the bend leaves parallel or crossing lines.
        Bare weights have no range, so only their rounding is forgiven in those cases.

    Returns
    -------
    Conic

    Examples
    --------
    >>> nlt.conic([1, -2, -4, 1, 0, 1])
    Conic(kind='circle', centre=(1.0, 2.0), semi_axes=(2.0, 2.0), angle=None)
    >>> nlt.conic([1, 0, 0, 1, 0, 1]).kind
    'constant'
    """
    tol = non_negative("tol", tol)
    if tol >= 1:
        raise ValueError(f"tol is a share, so it must be below 1; got {tol}.")
    with decimal.localcontext(_WIDE):
        share = Decimal(tol)
        if isinstance(model_or_w, Model):
            f, origin, unit = _over_fitted_range(model_or_w._fitted)
            return _ScaledQuadratic(f, origin, unit, share, blur=share).identify()
        f = _Quadratic(*map(Decimal, _checked_weights(model_or_w)))
        return _ScaledQuadratic(f, (_ZERO, _ZERO), (_ONE, _ONE), share, blur=_ZERO).identify()


class _Quadratic(NamedTuple):
    """The weight of each term."""

    one: Decimal
    x: Decimal
    y: Decimal
    xx: Decimal
    xy: Decimal
    yy: Decimal

    def about(self, point: Pair) -> "_Quadratic":
        """The same function of the displacement from a point."""
        one, x, y, xx, xy, yy = self
        u, v = point
        value = one + (x + xx * u + xy * v) * u + (y + yy * v) * v
        return _Quadratic(value, x + 2 * xx * u + xy * v, y + xy * u + 2 * yy * v, xx, xy, yy)

    def in_units(self, u: Decimal, v: Decimal) -> "_Quadratic":
        one, x, y, xx, xy, yy = self
        return _Quadratic(one, x * u, y * v, xx * u * u, xy * u * v, yy * v * v)

    def slope(self) -> Decimal:
        return _length(self.x, self.y)

    def bends(self) -> Pair:
        """The eigenvalues of the quadratic part, the larger in size first."""
        trace = self.xx + self.yy
        gap = _length(self.xx - self.yy, self.xy).copy_sign(trace)
        strong = (trace + gap) / 2
        return strong, (self.xx * self.yy - self.xy**2 / 4) / strong if strong else _ZERO

    def axis(self, bend: Decimal) -> Pair:
        """The unit eigenvector of one of two different `bends`."""
        candidates = (self.xy / 2, bend - self.xx), (bend - self.yy, self.xy / 2)
        u, v = max(candidates, key=lambda vector: _length(*vector))
        return u / _length(u, v), v / _length(u, v)

    def centre(self) -> Pair:
        _, x, y, xx, xy, yy = self
        determinant = 4 * xx * yy - xy**2
        return (xy * y - 2 * yy * x) / determinant, (xy * x - 2 * xx * y) / determinant

    def rounding_at(self, distance: Decimal) -> Decimal:
        """How far rounding the weights may move the value, that far from the origin."""
        bend = abs(self.bends()[0])
        return _ROUNDING * (abs(self.one) + (self.slope() + bend * distance) * distance)


class _ScaledQuadratic(NamedTuple):
    """A quadratic f in (x - origin) / unit, where its kind is judged."""

    f: _Quadratic
    origin: Pair
    unit: Pair
    tol: Decimal
    blur: Decimal
    """The tolerance of tests that depend on the unit of length."""

    @property
    def speck(self) -> Decimal:
        """No loose tolerance may make a point of a small circle, or a constant of a far line."""
        return min(self.blur, _RESIDUE)

    def identify(self) -> Conic:
        f, slope = self.f, self.f.slope()
        strong, weak = map(abs, f.bends())
        if slope + strong <= self.speck * abs(f.one):
            return Conic("constant")
        # The bend must stay slight all the way to the line, which is abs(one) / slope away.
        if slope and strong * max(slope, abs(f.one)) <= (self.blur + _ROUNDING) * slope**2:
            return Conic("line", angle=self._raw_angle(-f.y, f.x))
        return (
            self._without_centre() if weak <= (self.tol + _ROUNDING) * strong else self._centred()
        )

    def _without_centre(self) -> Conic:
        f, bend = self.f, self.f.bends()[0]
        u, v = f.axis(bend)
        across = f.x * u + f.y * v
        along = f.y * u - f.x * v
        angle = self._raw_angle(-v, u)
        offset = -across / (2 * bend)
        extreme = f.one + across * offset / 2
        residue = _RESIDUE * (abs(across) + abs(bend * extreme).sqrt())
        if abs(along) > residue + (self.blur + _ROUNDING) * abs(bend):
            return Conic("parabola", angle=angle)
        if abs(extreme) <= f.rounding_at(abs(offset)) + self.speck * abs(bend):
            return Conic("line", angle=angle)
        return Conic("parallel lines", angle=angle) if extreme * bend < 0 else Conic("constant")

    def _centred(self) -> Conic:
        f = self.f
        strong, weak = self.f.bends()
        middle = self.f.centre()
        value, saddle = f.about(middle).one, strong * weak < 0
        x, y = (float(self.origin[j] + self.unit[j] * middle[j]) + 0.0 for j in (0, 1))
        forgiven = (self.blur if saddle else self.speck) * abs(weak)
        if abs(value) <= f.rounding_at(_length(*middle)) + forgiven:
            return Conic("crossing lines" if saddle else "point", (x, y))
        if not saddle and value * strong > 0:
            return Conic("constant")
        raw = f.in_units(1 / self.unit[0], 1 / self.unit[1])
        first, second = sorted(raw.bends(), key=lambda bend: value / bend)
        a = abs(value / first).sqrt()
        b = abs(value / second).sqrt()
        if not saddle and a - b <= (self.tol + _ROUNDING) * a:
            return Conic("circle", (x, y), (float(a), float(b)))
        kind = "hyperbola" if saddle else "ellipse"
        return Conic(kind, (x, y), (float(a), float(b)), _angle(*raw.axis(first)))

    def _raw_angle(self, u: Decimal, v: Decimal) -> float:
        return _angle(u * self.unit[0], v * self.unit[1])


def _length(u: Decimal, v: Decimal) -> Decimal:
    return (u * u + v * v).sqrt()


def _angle(u: Decimal, v: Decimal) -> float:
    angle = math.atan2(v / _length(u, v), u / _length(u, v)) % math.pi
    # Rounding must not turn a level axis half way round.
    return 0.0 if math.pi - angle < 1e-14 else angle


def _over_fitted_range(fitted: Fitted) -> tuple[_Quadratic, Pair, Pair]:
    """The model as a function of (x - origin) / unit, with that origin and unit."""
    terms = fitted.basis.terms
    if terms.d != 2 or terms.Q > 2:
        raise ValueError(
            f"A conic has degree 2 or less in two inputs, and this model has Q={terms.Q} in "
            f"{terms.d} input(s). Fit two columns with Q=2."
        )
    count = fitted.schema.targets
    if count != 1:
        kind = "targets" if fitted.classes is None else "classes"
        raise ValueError(f"The model has {count} {kind}. Fit one alone for its conic.")
    radius = fitted.domain.high / 2 - fitted.domain.low / 2
    middle, unit = fitted.domain.low + radius, np.where(radius > 0, radius, 1.0)
    # A shift would lose the terms that an unclosed table lacks, so that one is made below.
    centre = middle if terms.closed else np.zeros(2)
    with serial_blas():
        w = fitted.monomials(centre, unit)[:, 0]
    known = dict(zip(map(tuple, terms.table.tolist()), w.tolist(), strict=True))
    f = _Quadratic(*(Decimal(known.get(tuple(row), 0)) for row in exponents(2, 2).tolist()))
    (x, y), (u, v), (dx, dy) = (map(Decimal, each) for each in (middle, unit, middle - centre))
    return f.about((dx / u, dy / v)), (x, y), (u, v)


def _checked_weights(w: Any) -> list[float]:
    wanted = "Pass a Model, or the six weights of 1, x1, x2, x1^2, x1 x2 and x2^2."
    try:
        w = np.asarray(w).astype(float, casting="unsafe" if np.isrealobj(w) else "safe")
    except (TypeError, ValueError):
        raise ValueError(f"This {type(w).__name__} is no list of real numbers. {wanted}") from None
    if w.shape != (6,):
        raise ValueError(f"The weights have shape {w.shape}. {wanted}")
    wrong = np.flatnonzero(~np.isfinite(w))
    if len(wrong):
        raise ValueError(f"Weight {wrong[0]} is {w[wrong[0]]}; all six must be finite.")
    return w.tolist()
