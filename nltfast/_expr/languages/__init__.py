"""A printer for each language. Every file here is imported, and its printer enters itself."""

import importlib
import pkgutil

from nltfast._expr.printer import LANGUAGES

__all__ = ["LANGUAGES"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
