"""`export`."""

from pathlib import Path
from typing import Any

import click

from nltfast._cli import options
from nltfast._cli.outputs import prepare_outputs
from nltfast._cli.streaming import load_model
from nltfast._expr.languages import LANGUAGES
from nltfast._model.export import METHODS
from nltfast._support.atomic import atomic_write


@click.command()
@click.argument("model", type=options.FILE)
@click.option(
    "--language",
    type=click.Choice(list(LANGUAGES), case_sensitive=False),
    help="By default, the ending of the output file.",
)
@click.option(
    "--dialect",
    type=click.Choice(LANGUAGES["sql"].dialects, case_sensitive=False),
    help="The database that is to run the SQL. By default, SQLite and DuckDB alike.",
)
@click.option("--name", default="predict", help="That of the C function. By default, predict.")
@options.output("Write the text here. By default, to stdout.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="predict",
    help="The prediction (the default), a class's probability, or the polynomial's own value.",
)
@click.option("--target", metavar="NAME", help="Which of several targets or classes to give.")
@click.option("--offset", metavar="COLUMN", help="Add this column to the score.")
@click.option("--exposure", metavar="COLUMN", help="Multiply the predicted mean by this column.")
def export(model: Path, language: str | None, output: Path | None, **settings: Any) -> None:
    """Write a saved model as a C function, an SQL expression or an Excel formula."""
    language = language or (output.suffix[1:].lower() if output else "")
    if language not in LANGUAGES:
        raise click.UsageError(
            f"Choose --language from {', '.join(LANGUAGES)}, or give -o a file with that ending."
        )
    prepare_outputs({"-o": output}, [model])
    text = load_model(model).export(language, **settings).rstrip() + "\n"
    if output is None:
        click.echo(text.encode(), nl=False)
        return
    with atomic_write(output) as file:
        file.write(text.encode())
