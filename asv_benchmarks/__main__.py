"""Print the tables of figures in the manual."""

import argparse
import importlib.util
import itertools
import tempfile
from pathlib import Path

import numpy as np

from . import (
    calls,
    categories,
    cliffs,
    contests,
    cores,
    csr,
    digits,
    explaining,
    files,
    grid,
    groups,
    losses,
    overhead,
    ratios,
    real_tables,
    sensitivity,
    sparse,
    startup,
    tariffs,
    wide,
)
from .measure import in_a_new_process, seconds, track
from .workloads import INPUTS, SHAPES

AGAINST = {
    "`fit_linreg` against `Z.T @ Z`": contests.linreg,
    "`predict` against `Z @ w`": contests.predict,
    "`fit_pocket` against NumPy, uniform inputs": contests.pocket,
}


def table(corner, columns, rows):
    print(f"\n| {corner} | {' | '.join(map(str, columns))} |\n|{'---|' * (len(columns) + 1)}")
    for label, cells in rows:
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def faster(times):
    return f"{times[1] / times[0]:.1f}× ({1e3 * times[0]:.3g} ms)".replace("e+03 ms", " s")


def longer(times):
    return f"{times[0] / times[1]:.2f} ({1e3 * times[0]:.0f} ms)"


def headline(arguments):
    results = {label: [contest(shape) for shape in SHAPES] for label, contest in AGAINST.items()}
    rows = [(label, map(faster, times)) for label, times in results.items()]
    for label, contest, show in [
        ("`transform`, time over filling an array", contests.transform, longer),
        ("`fit_linreg`, two threads against one", contests.threads, faster),
        ("`fit_linreg`, share of dgemm's rate", contests.dgemm, lambda t: f"{t[1] / t[0]:.0%}"),
    ]:
        rows.append((label, map(show, map(contest, SHAPES))))
    table("(d, Q)", SHAPES, rows)
    if arguments.plot:
        draw(results, arguments.plot)


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure((10, 2.8), layout="constrained")
    for ax, (label, times) in zip(figure.subplots(1, 3), results.items(), strict=True):
        bars = ax.bar(list(map(str, SHAPES)), list(map(ratios.speed_up, times)))
        ax.bar_label(bars, fmt="%.1f×")
        ax.axhline(1, color="black", linewidth=0.8)
        ax.set_title(label.replace("`", ""), fontsize="medium")
        ax.set(xlabel="(d, Q)", ymargin=0.15)
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("times as fast, Z already built")
    figure.savefig(path, dpi=110)


def shapes(arguments):
    for label, contest, chosen in [
        ("`fit_logreg` against scikit-learn", contests.logreg, ratios.LOGISTIC_SHAPES),
        ("`summarize` against `Z.T @ Z`", contests.moments, ratios.OTHER_SHAPES),
    ]:
        table("(d, Q)", chosen, [(label, map(faster, map(contest, chosen)))])


def sweeps(arguments):
    for label, contest, chosen in [
        ("Least squares", contests.sweep, SHAPES),
        ("Logistic regression", contests.logistic_sweep, ratios.LOGISTIC_SHAPES),
    ]:
        table("`sweep_Q`, time over one fit", chosen, [(label, map(longer, map(contest, chosen)))])


def inputs(arguments):
    rows = ((kind, (faster(contests.linreg(s, kind)) for s in SHAPES)) for kind in INPUTS[1:])
    table("inputs", SHAPES, rows)


def pocket(arguments):
    """500 updates. From zeros, the iterates lie far apart and the pocket often changes."""
    cases = {
        "uniform inputs": {},
        "uniform inputs, from zeros": {"init": "zeros"},
        "normal inputs": {"inputs": "normal"},
    }
    rows = (
        (label, (faster(contests.pocket(shape, **case)) for shape in SHAPES))
        for label, case in cases.items()
    )
    table("`fit_pocket` against NumPy", SHAPES, rows)


def outside(arguments):
    shares = {"`fit_linreg`": overhead.outside_in_fit, "`predict`": overhead.outside_in_predict}
    rows = ((label, (f"{share(s):.0%}" for s in SHAPES)) for label, share in shares.items())
    table("Time outside the kernels, on one thread", SHAPES, rows)


def scaling(arguments):
    def cells(one, *others):
        return [f"{1e3 * one:,.0f} ms", *(f"{one / taken:.1f}×" for taken in others)]

    rows = ((label, cells(*cores.times(*case))) for label, case in cores.CALLS.items())
    table("threads", cores.THREADS, rows)


def tiny(arguments):
    def cell(times):
        return [f"{times[0] / times[1]:.1f} ({1e6 * times[0]:.0f} µs)"]

    rows = [
        ("A cubic through 40 points, over `Polynomial.fit`", cell(overhead.cubic())),
        ("The same with a penalty", cell(overhead.cubic(alpha=0.1))),
        ("`predict` on one row, over calling a `Polynomial`", cell(overhead.one_row())),
        ("The same with a map", cell(overhead.one_row(maps="clip"))),
    ]
    table("Small calls", ["time over NumPy's"], rows)


def neighbours(arguments):
    rows = (
        (label, [longer(cliffs.against_its_neighbour(case))])
        for label, case in cliffs.CLIFFS.items()
    )
    table("fit", ["time over its neighbour's"], rows)


def steps(arguments):
    """About ten minutes."""
    for fit in grid.FITS:
        rows = (
            (f"{axis}, `{call}`", [times])
            for axis in grid.AXES
            for call, times in grid.walk(fit, axis).items()
        )
        table(fit, ["milliseconds of CPU, with cliffs in bold"], rows)


def main_figures(arguments):
    """Those that a change to the dense fits should be held against, in about three minutes."""
    rows = ((label, map(faster, map(AGAINST[label], SHAPES))) for label in list(AGAINST)[:2])
    table("(d, Q)", SHAPES, rows)
    logistic = map(faster, map(contests.logreg, ratios.LOGISTIC_SHAPES))
    table("(d, Q)", ratios.LOGISTIC_SHAPES, [("`fit_logreg` against scikit-learn", logistic)])
    print("\nPoisson at (20, 2):", faster(losses.against_scikit_learn("poisson", (20, 2))))
    for shape, kind in ((10, 3), "flags"), ((2, 10), "skewed"):
        print(f"Inputs {kind} at {shape}:", faster(contests.linreg(shape, kind)))
    print(f"A first fit and prediction: {startup.Startup().track_first_ever_fit():.1f} s")
    for figures in tiny, outside, neighbours:
        figures(arguments)


def pipelines(arguments):
    def measured(name, shape):
        return "{:.0f} MB, {:.2g} s".format(*in_a_new_process(calls.memory_and_time, name, shape))

    names = ["fit_linreg", "chunked NumPy", "Ridge", "LinearRegression", "sweep_Q", "GridSearchCV"]
    table("(d, Q)", SHAPES, ((name, (measured(name, s) for s in SHAPES)) for name in names))


def small(arguments):
    print("\nA warm fit against scikit-learn:", faster(contests.small_job()))
    for name in ("first_ever_fit", "with_a_warm_cache", "scikit_learn"):
        print(f"A new process, {name}: {getattr(startup.Startup(), f'track_{name}')():.2f} s")


def memory(arguments):
    for name in calls.WithoutTheMatrix.params[0]:
        megabytes = in_a_new_process(track, calls.WithoutTheMatrix, "extra_memory", name)
        print(f"{name} and predict: {megabytes:.0f} MB")

    def measured(*case):
        yield f"{in_a_new_process(track, files.Files, 'extra_memory_of_sweep', *case):.0f} MB"
        yield f"{seconds(lambda: files.Files().time_sweep(*case)):.2f} s"
        yield f"{track(files.Files, 'fit_from_file_over_memory', *case):.2f}"

    with tempfile.TemporaryDirectory() as folder:
        files.write_files(folder)
        cases = [(ending, rows) for ending in files.FORMATS for rows in files.ROWS]
        rows = ((f"{e}, {n:,} rows", measured(folder, e, n)) for e, n in cases)
        table("file", ["sweep, memory", "sweep, time", "fit, time over that from memory"], rows)


def accuracy(arguments):
    problems = {name: digits.made_problem(name) for name in digits.MADE}
    for path in sorted(arguments.nist.glob("*.dat")) if arguments.nist else []:
        problems[f"NIST {path.stem}"] = digits.nist_problem(path)
    rows = (
        (
            name,
            (
                f"{digits.correct_digits(s, *problem):.1f}".replace("nan", "–")
                for s in digits.SOLVERS
            ),
        )
        for name, problem in problems.items()
    )
    table("problem", digits.SOLVERS, rows)


def boosting(arguments):
    sparse.noise()  # Loads the kernels.
    results = {
        path.name.partition(".")[0]: sparse.against_boosting(*sparse.uci_set(path, arguments.split))
        for path in sorted(arguments.uci.glob("*.data.csv.gz"))
    }
    rows = [
        (name, [f"{a:.4g}", f"{b:.4g}", f"{a / b:.2f}", str(terms), f"{ours:.1f}", f"{long:.1f}"])
        for name, (a, b, ours, long, terms) in results.items()
    ]
    a, b, ours, long, _ = np.transpose(list(results.values()))
    mean = np.exp(np.log(a / b).mean())
    rows.append(("all", ["", "", f"{mean:.2f}", "", f"{ours.sum():.1f}", f"{long.sum():.1f}"]))
    table("set", ["RMSE", "boosting", "ratio", "terms", "seconds", "1,000 trees"], rows)


def real(arguments):
    """Errors and times over CatBoost's. Each mean is geometric."""
    fits = ["CatBoost", *(arguments.fits or real_tables.installed_fits()[1:])]
    real_tables.Tables().track_log_loss()  # Loads the kernels.
    by_kind = {"numbers or two classes": [], "several classes": []}

    def cells(shares):
        return [f"{error:.3f} ({fit:.2f}, {predict:.2f})" for error, fit, predict in shares]

    def rows():
        for path in sorted(arguments.csv.glob("*.csv*")):
            data = real_tables.split(path, arguments.split)
            peer, *others = (real_tables.contest(real_tables.FITS[name], *data) for name in fits)
            several = real_tables.has_labels(data[1]) and data[1].nunique() > 2
            shares = np.divide(others, peer)
            by_kind["several classes" if several else "numbers or two classes"] += [shares]
            yield path.name.partition(".")[0], [f"{peer[0]:.4g} ({peer[1]:.1f} s)", *cells(shares)]
        for kind, shares in by_kind.items():
            if shares:
                yield f"mean, {kind}", ["", *cells(np.exp(np.log(shares).mean(axis=0)))]

    table("error (time of the fit, of predicting)", fits, rows())


def directions(arguments):
    def cells(name):
        errors = real_tables.with_directions(arguments.csv / f"{name}.csv.gz", arguments.split)
        return [f"{errors[1] / errors[0]:.3f}", f"{errors[3] / errors[2]:.3f}"]

    rows = ((name, cells(name)) for name in real_tables.DIRECTIONS)
    table("error with directions, over that without", ["nltfast", "LightGBM"], rows)


def scale(arguments):
    def cell(*case):
        figures = in_a_new_process(real_tables.many_rows, *case)
        return "{:.3f}, {:.1f} s, {:.0f} MB".format(*figures)

    rows = ((f"{n:,}", (cell(n, peer) for peer in (False, True))) for n in (10**5, 10**6, 10**7))
    table("rows", ["nltfast", "LightGBM"], rows)


def equations(arguments):
    sparse.noise()
    peers = [(sparse.openturns,)] if importlib.util.find_spec("openturns") else []
    rows = (
        (name, ("{:.1e} ({:.1f} s)".format(*sparse.surrogate(name, *fit)) for fit in [(), *peers]))
        for name in sparse.FUNCTIONS
    )
    table("function", ["fit_sparse", *["OpenTURNS"] * len(peers)], rows)
    print("\nLorenz: {} terms, within {:.2%}".format(*sparse.lorenz()))
    planted = in_a_new_process(sparse.planted)
    print("Planted: {} wrong terms, {:.0f} times X.T @ X, {:.0f} MB".format(*planted))
    print(f"Noise: {sparse.noise():.3f} of the error of the mean")
    for count in files.ROWS:
        megabytes, taken = in_a_new_process(sparse.from_a_file, count)
        print(f"{count:,} rows from files: {megabytes:.0f} MB, {taken:.1f} s")


def penalties(arguments):
    print("Ridge on few rows:", faster(wide.ridge_on_few_rows()))
    print("The lasso on few terms:", faster(wide.lasso_on_few_terms()))
    huge = in_a_new_process(wide.millions_of_terms)
    print("Millions of terms: {:.0f} MB, {:.1f} times one Zᵀr".format(*huge))
    many = in_a_new_process(wide.lasso_on_many_terms)
    print("The lasso on many terms: {:.0f} MB, {:.1f} s, {} terms".format(*many))
    for case in itertools.product(["linreg", "logreg"], ["array", "file"]):
        figures = in_a_new_process(wide.many_rows, *case)
        print(*case, "{:.0f} MB, {:.1f} s, the gradient fell by {:.0e}".format(*figures))


def matrices(arguments):
    print("Transform of CSR:", faster(csr.transform()))
    print("Ridge on CSR:", faster(csr.ridge()))
    print("Its memory: {:.0f} MB, against {:.0f} MB".format(*csr.ridge_megabytes()))


def glm(arguments):
    chosen = ratios.LOGISTIC_SHAPES
    rows = (
        (
            f"{loss} against scikit-learn",
            (faster(losses.against_scikit_learn(loss, s)) for s in chosen),
        )
        for loss in losses.Losses.params[0]
    )
    table("(d, Q)", chosen, rows)


def glm_memory(arguments):
    rows = (
        (loss, (f"{in_a_new_process(losses.megabytes, loss, n):.0f} MB" for n in losses.ROWS))
        for loss in losses.LOSSES
    )
    table("rows", losses.ROWS, rows)


def sobol(arguments):
    rows = ((name, [longer(sensitivity.against_the_fit(name))]) for name in sensitivity.FITS)
    table("fit", ["`sobol`, time over the fit's"], rows)
    print(f"\nIshigami from 200 runs: every index within {sensitivity.ishigami_error():.0e}")


def explain(arguments):
    def cell(ours, predict):
        return f"{ours / predict:.1f} ({1e6 * ours:.2g} µs)"

    def rows():
        for name, X, y in explaining.tables(arguments.csv):
            ours, predict, terms = explaining.grown(X, y)
            peer = explaining.catboost(X, y) if importlib.util.find_spec("catboost") else np.nan
            yield (
                name,
                [f"{terms:,}", cell(ours, predict), f"{peer / ours:,.0f}× ({1e6 * peer:,.0f} µs)"],
            )

    label = "`explain`, time over `predict`'s"
    table("(d, Q)", SHAPES, [(label, (cell(*explaining.dense(shape)) for shape in SHAPES))])
    table("`fit_sparse` on", ["Terms", label, "CatBoost's SHAP values, over ours"], rows())


def levels(arguments):
    print("Categories against `Z.T @ Z`:", faster(categories.against_the_matrix()))
    print(*(f"{rows:,} rows: {size:.0f} MB" for rows, size in categories.megabytes().items()))


def glum(arguments):
    rows = ((loss, [faster(tariffs.against_glum(loss))]) for loss in tariffs.LOSSES)
    table("loss", ["`fit_glm` against glum, in CPU time"], rows)


def grouped(arguments):
    for order, shuffled in (("in order", False), ("shuffled", True)):
        print(f"Groups, {order}, against batched QR:", faster(groups.against_batched_qr(shuffled)))


if __name__ == "__main__":
    functions = headline, shapes, sweeps, inputs, pocket, outside, tiny, neighbours, main_figures
    functions += scaling, pipelines, small, memory, accuracy
    functions += boosting, real, directions, scale, equations, penalties, matrices, sobol
    functions += glm, glm_memory, glum, levels, grouped, explain
    tables = {f.__name__: f for f in functions} | {"grid": steps}
    parser = argparse.ArgumentParser("python -m asv_benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--plot", type=Path, help="where to draw the headline ratios")
    parser.add_argument("--nist", type=Path, help="a folder of NIST's linear regression files")
    parser.add_argument("--uci", type=Path, help="for `boosting`, a folder of the UCI sets")
    parser.add_argument("--fits", nargs="+", choices=real_tables.FITS, help="for `real`")
    parser.add_argument("--csv", type=Path, help="a folder of tables whose last column is y")
    parser.add_argument("--split", type=int, default=0, help="which test mask or order of rows")
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments)
