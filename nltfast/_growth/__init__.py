"""`fit_sparse`: terms that are grown on a sample of the rows. docs/growth.md has the method."""
