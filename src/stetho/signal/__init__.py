"""Signal processing, as plain functions over NumPy arrays."""
