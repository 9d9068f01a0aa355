"""`load`."""

from nltfast._model.formats import decode_model
from nltfast._model.model import Model
from nltfast._model.summary import Summary, decode_summary
from nltfast._support.archive import read_archive
from nltfast._support.atomic import PathLike


def load(path: PathLike) -> Model | Summary:
    """Read what `Model.save` or `Summary.save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Model or Summary
        A model predicts the same bits as before it was saved.

    Examples
    --------
    >>> nlt.fit_linreg([0, 1, 2], [1, 3, 5]).save("line.npz")
    >>> nlt.load("line.npz").w
    array([1., 2.])
    """
    header, arrays = read_archive(path, "model", "summary")
    try:
        if header["kind"] == "model":
            return Model(decode_model(header, arrays))
        return decode_summary(header, arrays)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is a damaged nltfast {header['kind']} ({error!r}). Restore it from a copy."
        ) from error
