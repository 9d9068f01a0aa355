"""`export`."""

from pathlib import Path

import click

from nltfast._cli import options
from nltfast._cli.outputs import prepare_outputs
from nltfast._cli.streaming import load_model
from nltfast._model.export import LANGUAGES
from nltfast._model.export.plan import METHODS
from nltfast._support.atomic import atomic_write


@click.command()
@click.argument("model", type=options.FILE)
@click.option(
    "--language",
    type=click.Choice(list(LANGUAGES), case_sensitive=False),
    help="By default, the ending of the output file.",
)
@options.output("Write the text here. By default, to stdout.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="predict",
    help="The prediction (the default), a class's probability, or the polynomial's own value.",
)
@click.option("--target", metavar="NAME", help="Which of several targets or classes to give.")
def export(
    model: Path, language: str | None, output: Path | None, method: str, target: str | None
) -> None:
    """Write a saved model as a C function or an SQL expression."""
    language = language or (output.suffix[1:].lower() if output else "")
    if language not in LANGUAGES:
        raise click.UsageError("Choose --language c or sql, or give -o a file with that ending.")
    prepare_outputs({"-o": output}, [model])
    text = load_model(model).export(language, method=method, target=target).rstrip() + "\n"
    if output is None:
        click.echo(text.encode(), nl=False)
        return
    with atomic_write(output) as file:
        file.write(text.encode())
