"""Sweeps and fits over files, at d = 10 and Q = 3."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import nltfast as nlt

from .measure import extra_megabytes, seconds
from .workloads import cases, regression, scaled

ROWS, FORMATS = cases(10**6, 10**7), ["npy", "parquet"]


def write_files(folder):
    for rows in [0, *ROWS]:
        table = np.column_stack(regression(scaled(rows) or 2000, 10))
        np.save(Path(folder, f"{rows}.npy"), table)
        columns = {f"c{j}": column for j, column in enumerate(table.T)}
        pq.write_table(pa.table(columns), Path(folder, f"{rows}.parquet"))
    return str(Path(folder).resolve())


def source(folder, rows, ending):
    return nlt.scan(Path(folder, f"{rows}.{ending}"), target=-1)


class Files:
    params, param_names = [FORMATS, ROWS], ["format", "rows"]
    number, repeat, rounds, warmup_time = 1, (1, 5, 10.0), 1, 0

    def setup_cache(self):
        return write_files(".")

    def setup(self, folder, ending, rows):
        nlt.sweep_Q(source(folder, 0, ending), Qs=1)

    def time_sweep(self, folder, ending, rows):
        nlt.sweep_Q(source(folder, rows, ending), Qs=3)

    def peakmem_sweep(self, folder, ending, rows):
        self.time_sweep(folder, ending, rows)

    def track_extra_memory_of_sweep(self, folder, ending, rows):
        return extra_megabytes(lambda: self.time_sweep(folder, ending, rows))

    track_extra_memory_of_sweep.unit = "MB"

    def track_fit_from_file_over_memory(self, folder, ending, rows):
        table = np.load(Path(folder, f"{rows}.npy"))
        X, y = table[:, :-1].copy(), table[:, -1].copy()
        from_file = seconds(lambda: nlt.fit_linreg(source(folder, rows, ending), Q=3))
        return from_file / seconds(lambda: nlt.fit_linreg(X, y, 3))

    track_fit_from_file_over_memory.unit = "times as long"
