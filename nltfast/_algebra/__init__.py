"""Terms, coordinates, factorisations and bounds. Nothing here reads or writes."""
