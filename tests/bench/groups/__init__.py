"""One file a group of rows in the table; see the package above."""
