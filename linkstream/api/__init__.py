"""The offline commands as Python functions on data frames. Import them from `linkstream`."""
