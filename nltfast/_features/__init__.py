"""The functions of one variable that terms multiply, a file for each kind."""

import importlib
import pkgutil

# A Feature enters itself in FEATURES when its file is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
