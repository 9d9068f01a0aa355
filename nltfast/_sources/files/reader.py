"""Several files as one table."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from nltfast._sources.column_types import ColumnKind, ColumnType
from nltfast._sources.columns import Columns, column_label
from nltfast._sources.files.checks import check_values
from nltfast._sources.files.kept import KeptColumns
from nltfast._sources.files.options import FileOptions
from nltfast._sources.files.spool import Spool
from nltfast._sources.files.table_file import Contents, TableFile, as_tuple, bounded_rows, one_line
from nltfast._sources.reader import Piece, Reader, match_names, rounding_errors
from nltfast._sources.roles import offsets_among


class FileReader(Reader):
    """`columns` are positions in `pattern`, the first file, to which the others are matched.

    `named` says that the user or a model named the features, so that no other column matters.
    """

    def __init__(
        self,
        tables: Sequence[TableFile],
        pattern: TableFile,
        columns: Columns,
        drops_missing: bool,
        options: FileOptions,
        named: bool,
        spools: bool = True,
    ) -> None:
        self._tables, self._pattern, self._columns = tables, pattern, columns
        self._options, self._spools = options, spools
        self._matched = [_match_columns(columns, pattern, table) for table in tables]
        self._left_out = None if named else " ".join([*later_columns(pattern, tables).values()][:3])
        self._spool: Spool | None = None
        _check_labels_agree(tables, self._matched)
        for table, matched in zip(tables, self._matched, strict=True):
            table.targets = table.targets or matched.targets

        self.width = len(columns.features)
        self.names = self._names_of(columns.features)
        if columns.target is not None:
            self.target_shape = (len(columns.target),) if isinstance(columns.target, tuple) else ()
            self.target_names = self._names_of(columns.targets)
            self.target_is_whole = pattern.kinds[columns.targets[0]] == "whole"
        self.roles, self.weighted = tuple(columns.roles), "weight" in columns.roles
        if all(table.length is not None for table in tables):
            self.length = sum(table.length or 0 for table in tables)
        self.drops_missing = drops_missing
        self.paths = tuple(table.path for table in tables)

    def read(self, rows: int, skip: int = 0) -> Iterator[Piece]:
        if self._left_out:
            raise ValueError(self._left_out)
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
            columns = columns._replace(
                roles={role: columns.roles[role] for role in offsets_among(columns.roles)}
            )
        if names is not None and pattern.names is not None and tuple(names) != self.names:
            features = tuple(match_names(names, pattern.names, pattern.place))
            columns = columns._replace(features=features)
        for position in set(columns.features) & set(columns.targets):
            raise ValueError(
                f"Column {column_label(pattern.names, position)} of {pattern.path} is the target, "
                "but the model takes it as a feature. Choose another target=."
            )
        if columns == self._columns and not self._left_out:
            return self
        return self._with(columns, self.drops_missing, named=names is not None)

    def with_targets(self, order: Sequence[int]) -> "FileReader":
        roles = {**self._columns.roles, "y": tuple(self._columns.targets[k] for k in order)}
        return self._with(self._columns._replace(roles=roles), self.drops_missing)

    def typed(
        self, types: Sequence[ColumnType] | None, drops_missing: bool, place: str = ""
    ) -> "FileReader":
        return self._with(self._columns._replace(types=types), drops_missing)

    def split(self) -> list["FileReader"]:
        """One reader for each file, with the same columns and no spool, to send to workers."""
        shared = self._pattern, self._columns, self.drops_missing, self._options
        named = not self._left_out
        return [FileReader([table], *shared, named, spools=False) for table in self._tables]

    def kept(self, columns: Sequence[str]) -> KeptColumns:
        return KeptColumns(self._tables, columns)

    def kinds(self) -> tuple[ColumnKind, ...]:
        return tuple(self._contents(j).kind for j in range(self.width))

    def zones(self) -> tuple[str | None, ...]:
        return tuple(self._contents(j).zone for j in range(self.width))

    def require_numeric_target(self) -> None:
        for table, at in zip(self._tables, self._matched, strict=True):
            if isinstance(at.target, int) and table.kinds[at.target] == "text":
                for _ in table.read(Columns(at.targets, {}), 1 << 16, 0):
                    pass

    def rounding(self, role: str, column: int) -> set[float]:
        def cells(table: TableFile, columns: Columns) -> Iterator[object]:
            at = (columns.features if role == "X" else columns.targets)[column]
            for run in [[table.constants[at]]] if at in table.constants else table.stored(at):
                yield from run

        return rounding_errors(c for each in map(cells, self._tables, self._matched) for c in each)

    def fingerprint(self) -> dict[str, str]:
        roles = {role: as_tuple(at) for role, at in self._columns.roles.items()}
        chosen = {"features": self._columns.features, "target": roles.pop("y", ()), "weight": ()}
        return {
            **{f"file {table.path}": table.fingerprint() for table in self._tables},
            "list of files": hashlib.sha256(ascii(self.paths).encode()).hexdigest()[:16],
            **{name: repr(list(self._names_of(at) or at)) for name, at in (chosen | roles).items()},
            "missing": "drop" if self.drops_missing else "error",
            **self._options.fingerprint(),
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_spool": None}

    def _with(self, columns: Columns, drops_missing: bool, named: bool = False) -> "FileReader":
        named = named or not self._left_out
        return FileReader(
            self._tables, self._pattern, columns, drops_missing, self._options, named, self._spools
        )

    def _contents(self, feature: int) -> Contents:
        """By the first file that has any value in the column."""
        both = zip(self._tables, self._matched, strict=True)
        found = (table.contents(at.features[feature]) for table, at in both)
        return next((each for each in found if each.kind != "unknown"), Contents("unknown"))

    def _read_table(
        self, number: int, rows: int, skip: int, draft: Spool | None
    ) -> Iterator[Piece]:
        table, columns = self._tables[number], self._matched[number]
        try:
            for piece, places in table.read(columns, rows, skip):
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

    def find(at: int | tuple[int, ...]) -> Any:
        found = match_names([names[i] for i in as_tuple(at)], present, table.place)
        return tuple(found) if isinstance(at, tuple) else found[0]

    roles = {role: find(at) for role, at in columns.roles.items()}
    return Columns(find(columns.features), roles, columns.types)


def later_columns(pattern: TableFile, tables: Sequence[TableFile]) -> dict[str, str]:
    """The complaint about each column that only later files have, by its name in lower case."""
    known = {name.strip().casefold() for name in pattern.names or ()}
    return {
        name.strip().casefold(): f"{table.path} has the column {name!r}, which {pattern.path} "
        "lacks. Add it there, leave it out with exclude=, or name the others with features=."
        for table in reversed(tables)
        for name in (table.names or ())[table.index_columns :]
        if name.strip().casefold() not in known
    }


def _check_labels_agree(tables: Sequence[TableFile], matched: Sequence[Columns]) -> None:
    by_kind = {
        table.kinds[columns.target]: table
        for table, columns in zip(tables, matched, strict=True)
        if isinstance(columns.target, int) and table.kinds[columns.target] != "unknown"
    }
    text = by_kind.pop("text", None)
    if text and by_kind:
        raise ValueError(
            f"The target is text in {text.path}, but not in {by_kind.popitem()[1].path}. "
            "Write it the same way in all files."
        )
