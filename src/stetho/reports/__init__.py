"""Pages, tables and plain words, from result objects."""
