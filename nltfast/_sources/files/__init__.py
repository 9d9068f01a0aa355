"""Tables in .npy, Parquet and text files, read in flat memory."""
