"""Sentences and tables, as plain text and as HTML for a notebook."""

import html
from collections.abc import Sequence

from nltfast._support.printing import encodable

# A sentence, or a table as rows of cells, of which the first holds the titles.
Part = str | list[list[str]]
# A longer name pushes only its own row to the right, so that the others fit on a screen.
_WIDEST_NAMES = 72


def printable(name: object) -> str:
    """A user's name on one line, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def abridged(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items if len(items) <= most else [*items[:most], "..."])


def as_text(parts: Sequence[Part]) -> str:
    lines: list[str] = []
    for part in parts:
        if isinstance(part, str):
            lines.append(encodable(printable(part)))
            continue
        rows = [[encodable(printable(cell)) for cell in row] for row in part]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        widths[0] = min(widths[0], _WIDEST_NAMES)
        justified = (
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows
        )
        if lines[-1:] != [""]:
            lines.append("")
        lines += [*("  ".join(cells).rstrip() for cells in justified), ""]
    return "\n".join(lines).strip("\n")


def as_html(parts: Sequence[Part]) -> str:
    def tagged(tag: str, text: str) -> str:
        return f"<{tag}>{html.escape(printable(text))}</{tag}>"

    pieces = []
    for part in parts:
        if isinstance(part, str):
            pieces.append(tagged("p", part))
            continue
        head = "".join(tagged("th", title) for title in part[0])
        rows = ("".join(tagged("td", cell) for cell in row) for row in part[1:])
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        pieces.append(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")
    # The classes keep a notebook from reading dollar signs in names as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'
