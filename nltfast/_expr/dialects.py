"""The words in which databases differ. With no dialect, the text suits both SQLite and DuckDB."""

from collections.abc import Mapping, Sequence

Layers = Mapping[str, Sequence[tuple[str, str]]]
"""Tables of one row, with the name and the text of each column. Each may read those before it."""


class Dialect:
    quote = '"'
    as_text = "CAST({} AS VARCHAR)".format
    as_double = "CAST({} AS DOUBLE)".format
    is_text = "SUBSTR(TYPEOF({}), 1, 4) IN ('text', 'VARC', 'ENUM')".format
    timestamp = "".format
    """The cases of a CASE that give the seconds of a date whose text would not."""
    reference = "{1}".format
    """To a column of `Layers`, given its table and its name."""
    most_inline = 100_000
    """Longer text names its shared parts in a subquery, which a generated column may not have."""
    ignores_case = True
    """In the names of columns."""
    guesses_text = True
    """Whether a quoted name that the table lacks is taken for a text."""

    def identifier(self, name: str) -> str:
        return _quoted(name, self.quote)

    def string(self, text: str) -> str:
        return _quoted(text, "'")

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        """The side is "L", "R", or both."""
        return f"{side}TRIM({text}, {self.string(characters)})"

    def matches(self, text: str, pattern: str) -> str:
        """The pattern has only plain characters, [sets] and *."""
        return f"{text} GLOB '{pattern}'"

    def number(self, cell: str) -> str:
        """The cases of a CASE that give a finite number. SQLite would cast any word to 0."""
        text, value = f"LOWER(TRIM({self.as_text(cell)}))", self.as_double(cell)
        native = f"TYPEOF({cell}) IN ('real', 'integer', 'DOUBLE', 'BIGINT')"
        others = f"TRIM({text}, '0123456789.e+-') <> ''"
        shapes = "*.*.*", "*e*[.e]*", "*[0-9.+-][+-]*", "*[e+-]"
        misplaced = " OR ".join(self.matches(text, shape) for shape in shapes)
        digit_first = self.matches(f"LTRIM({text}, '.+-')", "[0-9]*")
        return (
            f"WHEN {native} THEN CASE WHEN ABS({value}) < 1e308 THEN {value} END "
            f"WHEN {digit_first} AND NOT ({others} OR {misplaced}) THEN {value}"
        )

    def with_names(self, layers: Layers, result: str) -> str:
        # The offset keeps the planner from putting each text back in place of its name.
        tables, last = [], None
        for table, layer in layers.items():
            names = ", ".join(f"{text} AS {name}" for name, text in layer)
            select = f"SELECT *, {names} FROM {last}" if last else f"SELECT {names}"
            tables.append(f"{table} AS ({select} LIMIT 1 OFFSET 0)")
            last = table
        return f"(WITH {', '.join(tables)} SELECT {result} FROM {last})"


class SQLite(Dialect):
    quote, guesses_text = "`", False

    def number(self, cell: str) -> str:
        """Beside a number, a text is compared as one if it is one."""
        value = self.as_double(cell)
        return f"WHEN {value} = {cell} AND ABS({value}) < 1e308 THEN {value}"


class DuckDB(Dialect):
    guesses_text = False

    def number(self, cell: str) -> str:
        value = f"TRY_{self.as_double(cell)}"
        return f"WHEN ISFINITE({value}) THEN {value}"


class _WithRegex(Dialect):
    guesses_text, regex, most_inline = False, "RLIKE", 0
    type_of = "TYPEOF({})".format

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} {self.regex} '^{pattern.replace('*', '.*')}$'"

    def number(self, cell: str) -> str:
        text = f"TRIM({self.as_text(cell)})"
        shape = "[+-]?([0-9]+[.]?|[.][0-9])[0-9]{0,}([eE][+-]?[0-9]{1,3})?"
        return f"WHEN {self.matches(text, shape)} THEN {self._value(cell, text)}"

    def _value(self, cell: str, text: str) -> str:
        """By way of its text, since a cast that the cell's type lacks is refused unseen."""
        single = self.as_double(f"CAST({text} AS REAL)")
        is_single = f"{self.type_of(cell)} IN ('real', 'float')"
        return f"CASE WHEN {is_single} THEN {single} ELSE {self.as_double(text)} END"


class PostgreSQL(_WithRegex):
    regex, ignores_case = "~", False
    as_text = "CAST({} AS TEXT)".format
    as_double = "CAST({} AS DOUBLE PRECISION)".format
    type_of = "CAST(PG_TYPEOF({}) AS TEXT)".format
    is_text = (
        "CAST(PG_TYPEOF({}) AS TEXT) NOT IN "
        "('smallint', 'integer', 'bigint', 'numeric', 'real', 'double precision')"
    ).format

    def string(self, text: str) -> str:
        """A plain backslash would depend on a setting."""
        quoted = super().string(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        return super().trimmed(text, characters, side or "B")


class MySQL(_WithRegex):
    quote, most_inline = "`", Dialect.most_inline
    # The usual collations take "É" for "e".
    as_text = "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin".format
    is_text = "CHARSET({}) <> 'binary'".format

    def string(self, text: str) -> str:
        """In hexadecimal, if the server's mode or the client's encoding could change it."""
        plain = text.isascii() and text.isprintable() and "\\" not in text
        return super().string(text) if plain else f"_utf8mb4 X'{text.encode().hex()}'"

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        ends = {"L": f"^[{characters}]+", "R": f"[{characters}]+$"}
        pattern = ends[side] if side else "|".join(ends.values())
        return f"REGEXP_REPLACE({text}, {self.string(pattern)}, '')"

    def _value(self, cell: str, text: str) -> str:
        return self.as_double(cell)

    def with_names(self, layers: Layers, result: str) -> str:
        """In MariaDB, no other kind of table may read the row of the query around it."""
        tables = []
        for table, layer in layers.items():
            values = ", ".join(text for _, text in layer)
            names = ", ".join(f"{name} DOUBLE PATH '$[{i}]'" for i, (name, _) in enumerate(layer))
            tables.append(f"JSON_TABLE(JSON_ARRAY({values}), '$' COLUMNS({names})) AS {table}")
        return f"(SELECT {result} FROM {', '.join(tables)})"


class Spark(_WithRegex):
    quote = "`"
    as_text = "CAST({} AS STRING)".format
    is_text = "TYPEOF({}) RLIKE 'string|char'".format
    # Its text is by the session's clock, and has no zone.
    timestamp = (
        "WHEN TYPEOF({0}) = 'timestamp' THEN "
        "UNIX_MICROS(TRY_CAST(IF(TYPEOF({0}) = 'timestamp', {0}, NULL) AS TIMESTAMP)) / 1e6 "
    ).format
    reference = "{}.{}".format

    def identifier(self, name: str) -> str:
        if "${" in name:
            raise ValueError(f"Spark takes {name!r} for a variable. Rename it, and fit again.")
        return super().identifier(name)

    def string(self, text: str) -> str:
        """In hexadecimal, if it has what Spark takes for an escape or a variable."""
        plain = text.isprintable() and not set(text) & set("\\'$")
        return super().string(text) if plain else self.as_text(f"X'{text.encode().hex()}'")

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        word = {"L": "LEADING", "R": "TRAILING", "": "BOTH"}[side]
        return f"TRIM({word} {self.string(characters)} FROM {text})"

    def with_names(self, layers: Layers, result: str) -> str:
        """As arguments of lambdas, which Spark evaluates without generating Java for them."""
        for table, layer in reversed(list(layers.items())):
            fields = ", ".join(f"'{name}', {text}" for name, text in layer)
            result = f"TRANSFORM(ARRAY(NAMED_STRUCT({fields})), {table} -> {result})[0]"
        return result


DIALECTS: dict[str | None, Dialect] = {
    None: Dialect(),
    "sqlite": SQLite(),
    "duckdb": DuckDB(),
    "postgres": PostgreSQL(),
    "mysql": MySQL(),
    "spark": Spark(),
}


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(
            f"SQL cannot hold the NUL character in {text!r}. Rename it, and fit again."
        )
    return mark + text.replace(mark, 2 * mark) + mark
