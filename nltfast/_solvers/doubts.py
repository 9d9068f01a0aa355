"""What the user should be told of a least-squares solution."""

from nltfast._solvers.iterate import Iterate
from nltfast._support.errors import digits_left

# An error above this is reported.
TOLERATED = 1e-10
# With a worse condition of Z, rounding decides which terms count as dependent.
_CLEAR_RANK = 1e7
REMEDY = "Lower Q, use an alpha, or take logarithms of skewed inputs."


def few_digits(degree: int, error: float, remedy: str) -> str:
    return (
        f"At degree {degree} the terms are so nearly dependent that some fitted "
        f"values keep only about {digits_left(error)} correct digits. {remedy}"
    )


def doubts_of(iterate: Iterate, remedy: str) -> tuple[str, ...]:
    """Few digits are no matter where few were asked for."""
    error, of_rank = max(iterate.error, iterate.evaluation_error), _rank_doubt(iterate, remedy)
    doubts = (of_rank,) if of_rank else ()
    if iterate.goal > TOLERATED or error <= TOLERATED:
        return doubts
    return few_digits(iterate.problem.degree, error, remedy), *doubts


def _rank_doubt(iterate: Iterate, remedy: str) -> str:
    rows, D, lost = iterate.marginals.rows, iterate.D, int((~iterate.kept).sum())
    if not lost:
        return ""
    if iterate.problem.alpha:
        return (
            f"The penalty is lost in rounding, so {lost} term(s) "
            "got weight 0. Raise alpha or lower Q, and keep standardize=True."
        )
    if rows < D:
        return (
            f"{rows} row(s) cannot determine {D} terms, so {lost} got weight 0 "
            "(see report.dropped). Use a lower Q, or an alpha above 0."
        )
    copies = [term - 1 for term in iterate.factorization.cholesky.rounded_copies if term < D]
    if copies:
        return (
            f"Column(s) {copies} of X got weight 0: they differ from what earlier ones give "
            "only in their last digits, which were taken for rounding. Leave them out, or pass "
            "the difference as a column."
        )
    if iterate.lost_rank or iterate.condition > _CLEAR_RANK:
        return (
            f"At degree {iterate.problem.degree} rounding blurs which terms depend on others. "
            f"{lost} got weight 0 (see report.dropped), and if they matter the fit may keep no "
            f"correct digits. {remedy}"
        )
    return ""
