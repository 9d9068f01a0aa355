"""`fit_groups`: a least-squares fit for each of many groups of rows. See docs/groups.md."""
