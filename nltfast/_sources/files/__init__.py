"""Tables in .npy, Parquet and text files, read in flat memory."""

from nltfast._sources.files.opening import open_files
from nltfast._sources.files.reader import FileReader

__all__ = ["FileReader", "open_files"]
