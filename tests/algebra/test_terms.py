import naive
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nltfast._algebra.terms import AllTerms, all_terms, products_in, terms_of


@st.composite
def tables(draw):
    whole = naive.exponents(draw(st.integers(1, 4)), draw(st.integers(0, 4)))
    rows = st.lists(st.integers(0, len(whole) - 1), min_size=1, unique=True)
    return whole[draw(rows | st.just(slice(None)))]


@settings(max_examples=60)
@given(tables())
def test_terms_agree_with_their_table(table):
    d, Q = table.shape[1], table.sum(axis=1).max()
    terms, rows = terms_of(d, products_in(table)), set(map(tuple, table.tolist()))
    whole = naive.exponents(d, Q)
    assert isinstance(terms, AllTerms) == np.array_equal(table, whole)
    assert np.array_equal(terms.table[terms.listed], table)
    positions = [all_terms(d, Q).numbers[product] for product in terms.products]
    assert np.array_equal(whole[positions], terms.table)
    assert (np.diff(positions) > 0).all()
    assert terms.inputs == np.flatnonzero(table.any(axis=0)).tolist()
    point = np.arange(2.0, 2 + d)
    assert np.array_equal(terms.values_at(point), naive.phi([point], terms=terms.table)[0])
    steps = np.eye(d, dtype=int)
    divisors = {tuple(row - steps[j]) for row in table for j in np.flatnonzero(row)}
    assert terms.closed == (divisors <= rows)
    for j in terms.inputs:
        lower, upper, _ = terms.lowering(j)
        assert np.array_equal(terms.table[lower] + steps[j], terms.table[upper])
        assert len(lower) == sum(tuple(row + steps[j]) in rows for row in table)
