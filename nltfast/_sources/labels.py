from nltfast._sources.columns import positions_by_label
from nltfast._sources.containers import terms_by_label

__all__ = ["positions_by_label", "terms_by_label"]
