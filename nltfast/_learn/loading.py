"""`load`."""

import dataclasses
from collections.abc import Callable
from typing import Any

from nltfast._design.maps.function import FunctionMaps
from nltfast._learn.groups.result import Groups
from nltfast._model.fitted import Fitted
from nltfast._model.migrations import nested
from nltfast._model.model import Model
from nltfast._model.summary import Summary
from nltfast._support.archive import read_archive
from nltfast._support.atomic import PathLike

_CLASSES: dict[str, Any] = {"model": Model, "summary": Summary, "groups": Groups}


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
    header, arrays = read_archive(path, *_CLASSES)
    loaded = object.__new__(_CLASSES[header["kind"]])
    try:
        loaded.__setstate__(nested(header, arrays))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is a damaged nltfast {header['kind']} ({error!r}). Restore it from a copy."
        ) from error
    if isinstance(loaded, Model) and isinstance(loaded._fitted.schema.maps, FunctionMaps):
        return Model(_with_function(loaded._fitted, loaded._fitted.schema.maps, maps, path))
    if maps is not None:
        raise ValueError(f"{path} was not fitted with a function, and needs none. Leave out maps.")
    return loaded


def _with_function(fitted: Fitted, stored: FunctionMaps, function: Any, path: PathLike) -> Fitted:
    if not callable(function):
        raise ValueError(
            f"{path} was fitted with a function as its maps, and a file holds no code. In Python, "
            "pass the same function as the argument maps of nltfast.load."
        )
    maps = dataclasses.replace(stored, function=function)
    maps.require_same_function()
    return dataclasses.replace(fitted, schema=fitted.schema._replace(maps=maps))
