"""The basis and the maps of a model of version 2."""

from typing import Any

from nltfast._support.archive import Stored
from nltfast._support.arrays import Array


def to_version_3(header: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    maps = header.setdefault("maps", None)
    if maps and "function" in maps:
        function = dict(maps["function"])
        function["training_example"] = function.pop("example")
        header["maps"] = {**maps, "function": function}
    return header, arrays
