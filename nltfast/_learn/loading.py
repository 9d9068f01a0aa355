"""`load`."""

from collections.abc import Callable
from typing import Any

from nltfast._design.maps.formats import needs_function
from nltfast._design.maps.function import FunctionMaps
from nltfast._learn.groups.result import Groups
from nltfast._model.formats.model import decode_model
from nltfast._model.model import Model
from nltfast._model.summary import Summary, decode_summary
from nltfast._support.archive import read_archive
from nltfast._support.atomic import PathLike


def load(path: PathLike, maps: Callable[..., Any] | None = None) -> Model | Summary | Groups:
    """Read what the method `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
    maps : function, optional
        The function that the model was fitted with, if any. Named maps are in the file.

    Returns
    -------
    Model, Summary or Groups
        A model predicts the same bits as before it was saved.

    Examples
    --------
    >>> nlt.fit_linreg([0, 1, 2], [1, 3, 5]).save("line.npz")
    >>> nlt.load("line.npz").w
    array([1., 2.])
    """
    header, arrays = read_archive(path, "model", "summary", "groups")
    if needs_function(header.get("maps")) and not callable(maps):
        raise ValueError(
            f"{path} was fitted with a function as its maps, and a file holds no code. In Python, "
            "pass the same function as the argument maps of nltfast.load."
        )
    if maps is not None and not needs_function(header.get("maps")):
        raise ValueError(f"{path} was not fitted with a function, and needs none. Leave out maps.")
    try:
        if header["kind"] == "summary":
            return decode_summary(header["version"], header, arrays)
        if header["kind"] == "groups":
            return Groups._decode(header["version"], header, arrays)
        fitted = decode_model(header["version"], header, arrays, maps)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is a damaged nltfast {header['kind']} ({error!r}). Restore it from a copy."
        ) from error
    if isinstance(fitted.schema.maps, FunctionMaps):
        fitted.schema.maps.require_same_function()
    return Model(fitted)
