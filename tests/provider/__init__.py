"""A package, so that bench/provider.py does not hide it where tests put bench/ on the path."""
