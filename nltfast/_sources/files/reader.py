"""The reader of files."""

import hashlib
from collections.abc import Iterator, Sequence

from nltfast._sources.columns import Column, column_label
from nltfast._sources.dask_tables import Partitions, delayed
from nltfast._sources.files.kept import KeptColumns
from nltfast._sources.files.spool import Spool
from nltfast._sources.files.table import Files
from nltfast._sources.files.table_file import Columns, TableFile, bounded_rows, one_line
from nltfast._sources.reader import Piece, Reader


class FileReader(Reader):
    """Its tables are `SomeColumns` of the files, which are read together."""

    whole: Files

    def __post_init__(self) -> None:
        super().__post_init__()
        whole, self._spool = self.whole, Spool()
        self.paths = tuple(file.path for file in whole.files)
        lengths = [file.length for file in whole.files if file.length is not None]
        self.length = sum(lengths) if len(lengths) == len(whole.files) else None
        for file in whole.files:
            # A column that the first file lacks is refused later, since a model may not need it.
            whole.locate(file, [j for j in self.tables["X"].which if j < whole.first.width])
        if "y" in self.tables:
            self._check_target(self.tables["y"].positions)

    def _check_target(self, targets: list[int]) -> None:
        whole = self.whole
        both = set(self.tables["X"].which).intersection(targets)
        if both:
            raise ValueError(
                f"Column {column_label(whole.names, min(both))} of {whole.role} is the target, "
                "but the model takes it as a feature. Choose another target=."
            )
        by_storage = {}
        for file in whole.files:
            file.targets = whole.locate(file, targets)
            by_storage[file.storage[file.targets[0]]] = file
        self.target_is_whole = whole.first.storage[targets[0]] == "whole"
        by_storage.pop("unknown", None)
        text = by_storage.pop("text", None)
        if text and by_storage and not self.target_shape:
            raise ValueError(
                f"The target is text in {text.path}, but not in {by_storage.popitem()[1].path}. "
                "Write it the same way in all files."
            )

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        rows, passed = bounded_rows(rows, 8 * self.width), 0
        spool = self._spool if self._spool.is_complete else Spool(self.whole.spools)
        for number, file in enumerate(self.whole.files):
            file.check_unchanged()
            ahead = min(file.length or 0, max(0, skip - passed))
            passed += ahead
            pieces = self._read_file(file, rows, ahead)
            for piece in spool.through(number, pieces) if file.length is None else pieces:
                file.check_unchanged()
                for start in range(max(0, skip - passed), len(piece.X), rows):
                    yield piece.cut(slice(start, start + rows))
                passed += len(piece.X)
            file.check_unchanged()
        spool.finish()
        self.length, self._spool = passed, spool

    def _read_file(self, file: TableFile, rows: int, skip: int) -> Iterator[Piece]:
        roles = {role: self.whole.locate(file, own.which) for role, own in self.tables.items()}
        columns = Columns(roles, self.types, self.drops_missing, self.fills_gaps)
        try:
            yield from file.read(columns, rows, skip)
        except ValueError:
            file.check_unchanged()  # A change explains whatever else went wrong.
            raise
        except OSError as error:
            file.check_unchanged()
            raise ValueError(f"Could not read {file.path}: {one_line(error)}.") from None

    def kept(self, columns: Sequence[Column]) -> KeptColumns:
        return KeptColumns(self.whole, columns)

    def require_numeric_target(self) -> None:
        for file in self.whole.files if self.target_shape == () else ():
            if file.storage[file.targets[0]] == "text":
                for _ in file.read(Columns({"X": file.targets}, drops_missing=True), 1 << 16, 0):
                    pass

    def fingerprint(self) -> dict[str, str]:
        chosen = {role: list(own.names or own.positions) for role, own in self.tables.items()}
        always = {"features": chosen.pop("X"), "target": chosen.pop("y", []), "weight": []}
        return {
            **{f"file {file.path}": file.fingerprint() for file in self.whole.files},
            "list of files": hashlib.sha256(ascii(self.paths).encode()).hexdigest()[:16],
            **{role: repr(columns) for role, columns in (always | chosen).items()},
            "missing": "drop" if self.drops_missing else "error",
            **self.whole.options.fingerprint(),
        }


class FilesOnDask(FileReader):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partitions is None:
            parts = list(map(self._part, self.whole.split()))
            lengths = [file.length or 0 for file in self.whole.files]
            self.partitions = Partitions(parts, None if self.length is None else lengths)

    def _part(self, whole: Files) -> object:
        tables = {role: whole.columns(own.which, own.role) for role, own in self.tables.items()}
        return delayed(FileReader, tables, whole, self.drops_missing)

    def fingerprint(self) -> dict[str, str]:
        # Passes resume by files here, and by blocks on threads.
        return {**super().fingerprint(), "scheduler": "Dask"}
