"""The stage before the polynomial: from a table's columns to its inputs. See docs/tables.md."""
