"""The compiled loops: the only place that imports Numba, and only once a loop is called."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nltfast._kernels.csr import csr_evaluate as csr_evaluate
    from nltfast._kernels.csr import csr_expand as csr_expand
    from nltfast._kernels.csr import csr_transposed as csr_transposed
    from nltfast._kernels.csr import csr_walk as csr_walk
    from nltfast._kernels.factors import term_scores as term_scores
    from nltfast._kernels.factors import term_sums as term_sums
    from nltfast._kernels.factors import term_values as term_values
    from nltfast._kernels.gram import gram_rows as gram_rows
    from nltfast._kernels.group_solves import solve_groups as solve_groups
    from nltfast._kernels.group_sums import group_statistics as group_statistics
    from nltfast._kernels.group_sums import grouping_of as grouping_of
    from nltfast._kernels.histograms import Histograms as Histograms
    from nltfast._kernels.horner import Evaluator as Evaluator
    from nltfast._kernels.leja import leja_points as leja_points
    from nltfast._kernels.levels import sum_by_cells as sum_by_cells
    from nltfast._kernels.monomials import expand as expand
    from nltfast._kernels.path import mistakes_along as mistakes_along
    from nltfast._kernels.perceptron import count_mistakes as count_mistakes
    from nltfast._kernels.perceptron import perceptron_steps as perceptron_steps
    from nltfast._kernels.pivoting import take_pivots as take_pivots
    from nltfast._kernels.precise import precise_residuals as precise_residuals
    from nltfast._kernels.precise import precise_values as precise_values
    from nltfast._kernels.products import sum_products as sum_products
    from nltfast._kernels.ranges import column_ranges as column_ranges
    from nltfast._kernels.shapley import shapley_values as shapley_values
    from nltfast._kernels.small import fit_small as fit_small

_HOMES = {
    "Histograms": "histograms",
    "take_pivots": "pivoting",
    "column_ranges": "ranges",
    "count_mistakes": "perceptron",
    "csr_evaluate": "csr",
    "csr_expand": "csr",
    "csr_transposed": "csr",
    "csr_walk": "csr",
    "Evaluator": "horner",
    "expand": "monomials",
    "fit_small": "small",
    "leja_points": "leja",
    "mistakes_along": "path",
    "gram_rows": "gram",
    "group_statistics": "group_sums",
    "grouping_of": "group_sums",
    "perceptron_steps": "perceptron",
    "precise_residuals": "precise",
    "precise_values": "precise",
    "shapley_values": "shapley",
    "solve_groups": "group_solves",
    "sum_by_cells": "levels",
    "sum_products": "products",
    "term_scores": "factors",
    "term_sums": "factors",
    "term_values": "factors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    function = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = function
    return function
