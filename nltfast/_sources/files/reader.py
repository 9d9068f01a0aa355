"""Several files as one table."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from nltfast._sources.column_types import ColumnKind, ColumnType
from nltfast._sources.columns import Columns, column_label
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.spool import Spool
from nltfast._sources.files.table_file import (
    TableFile,
    bounded_rows,
    check_values,
    one_line,
    without_na_values,
)
from nltfast._sources.reader import Piece, Reader, match_names, rounding_errors


class FileReader(Reader):
    """`columns` are positions in `pattern`, the first file, to which the others are matched."""

    def __init__(
        self,
        tables: Sequence[TableFile],
        pattern: TableFile,
        columns: Columns,
        drops_missing: bool,
        options: FileOptions,
        spools: bool = True,
    ) -> None:
        self._tables, self._pattern, self._columns = tables, pattern, columns
        self._options, self._spools = options, spools
        self._matched = [_match_columns(columns, pattern, table) for table in tables]
        self._spool: Spool | None = None
        _check_labels_agree(tables, self._matched)
        for table, matched in zip(tables, self._matched, strict=True):
            table.targets = table.targets or matched.targets

        self.width = len(columns.features)
        self.names = self._names_of(columns.features)
        if columns.target is not None:
            self.target_shape = (len(columns.target),) if isinstance(columns.target, tuple) else ()
            self.target_names = self._names_of(columns.targets)
        self.weighted = columns.weight is not None
        if all(table.length is not None for table in tables):
            self.length = sum(table.length or 0 for table in tables)
        self.drops_missing = drops_missing
        self.paths = tuple(table.path for table in tables)

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        rows = bounded_rows(rows, 8 * self.width)
        spool = self._spool
        has_text = any(table.length is None for table in self._tables)
        draft = Spool() if has_text and self._spools and spool is None else None
        passed = 0
        for number, table in enumerate(self._tables):
            table.check_unchanged()
            length = spool.length(number) if spool and table.length is None else table.length
            ahead = 0 if length is None else min(length, max(0, skip - passed))
            passed += ahead
            if spool and table.length is None:
                pieces = spool.read(number, ahead)
            else:
                pieces = self._read_table(number, rows, ahead, draft)
            for piece in pieces:
                table.check_unchanged()
                for start in range(max(0, skip - passed), len(piece.X), rows):
                    yield piece.cut(slice(start, start + rows))
                passed += len(piece.X)
            table.check_unchanged()
        self.length = passed
        if draft and draft.usable:
            self._spool = draft

    def select(self, names: Sequence[str] | None, *, with_target: bool) -> "FileReader":
        columns, pattern = self._columns, self._pattern
        if not with_target:
            columns = columns._replace(roles={})
        if names is not None and pattern.names is not None and tuple(names) != self.names:
            features = tuple(match_names(names, pattern.names, pattern.place))
            columns = columns._replace(features=features)
        for position in set(columns.features) & set(columns.targets):
            raise ValueError(
                f"Column {column_label(pattern.names, position)} of {pattern.path} is the target, "
                "but the model takes it as a feature. Choose another target=."
            )
        if columns == self._columns:
            return self
        return FileReader(
            self._tables, pattern, columns, self.drops_missing, self._options, self._spools
        )

    def kinds(self) -> tuple[ColumnKind, ...]:
        """By the first file that has any value in the column."""

        def kind(j: int) -> ColumnKind:
            both = zip(self._tables, self._matched, strict=True)
            found = (table.feature_kind(at.features[j]) for table, at in both)
            return next((each for each in found if each != "unknown"), "unknown")

        return tuple(map(kind, range(self.width)))

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> "FileReader":
        columns = self._columns._replace(types=types)
        return FileReader(
            self._tables, self._pattern, columns, drops_missing, self._options, self._spools
        )

    def split(self) -> list["FileReader"]:
        """One reader for each file, with the same columns and no spool, to send to workers."""
        shared = (self._pattern, self._columns, self.drops_missing, self._options)
        return [FileReader([table], *shared, spools=False) for table in self._tables]

    def rounding(self, role: str, column: int) -> set[float]:
        return rounding_errors(
            cell
            for table, at in zip(self._tables, self._matched, strict=True)
            for cell in table.cells((at.features if role == "X" else at.targets)[column])
        )

    def fingerprint(self) -> dict[str, str]:
        columns = self._columns
        chosen = {
            "features": columns.features,
            "target": columns.targets,
            "weight": () if columns.weight is None else (columns.weight,),
        }
        return {
            **{f"file {table.path}": table.fingerprint() for table in self._tables},
            "list of files": hashlib.sha256(ascii(self.paths).encode()).hexdigest()[:16],
            **{name: repr(list(self._names_of(at) or at)) for name, at in chosen.items()},
            "missing": "drop" if self.drops_missing else "error",
            **self._options.fingerprint(),
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_spool": None}

    def _read_table(
        self, number: int, rows: int, skip: int, draft: Spool | None
    ) -> Iterator[Piece]:
        table, columns = self._tables[number], self._matched[number]
        try:
            for piece, places in table.read(columns, rows, skip):
                if table.na_values:
                    piece = without_na_values(table, columns, piece)
                check_values(table, columns, piece, places, self.drops_missing)
                if draft and table.length is None:
                    draft.append(number, piece)
                yield piece
        except ValueError:
            table.check_unchanged()  # A change explains whatever else went wrong.
            raise
        except OSError as error:
            table.check_unchanged()
            raise ValueError(f"Could not read {table.path}: {one_line(error)}.") from None

    def _names_of(self, positions: Sequence[int]) -> tuple[str, ...] | None:
        names = self._pattern.names
        return None if names is None else tuple(names[position] for position in positions)


def _match_columns(columns: Columns, pattern: TableFile, table: TableFile) -> Columns:
    """The same columns in another file: by name, or by position where neither has names."""
    names, present = pattern.names, table.names
    if (names, pattern.width) == (present, table.width):
        return columns
    if names is None and present is None:
        raise ValueError(
            f"{table.path} has {table.width} column(s), but {pattern.path} has {pattern.width}. "
            "Files without column names must have the same columns."
        )
    if names is None or present is None:
        named, bare = (table, pattern) if names is None else (pattern, table)
        raise ValueError(
            f"{named.path} has column names, but {bare.path} has none. Give all files a header, "
            "or none; header= settles it where the first line was misjudged."
        )

    def find(*positions: int) -> tuple[int, ...]:
        return tuple(match_names([names[i] for i in positions], present, table.place))

    roles = {
        role: find(*at) if isinstance(at, tuple) else find(at)[0]
        for role, at in columns.roles.items()
    }
    return Columns(find(*columns.features), roles, columns.types)


def _check_labels_agree(tables: Sequence[TableFile], matched: Sequence[Columns]) -> None:
    by_kind = {
        table.kinds[columns.target]: table
        for table, columns in zip(tables, matched, strict=True)
        if isinstance(columns.target, int) and table.kinds[columns.target] != "unknown"
    }
    if (text := by_kind.pop("text", None)) and by_kind:
        raise ValueError(
            f"The target is text in {text.path}, but not in {by_kind.popitem()[1].path}. "
            "Write it the same way in all files."
        )
