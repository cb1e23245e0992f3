"""A regular package, so that bench/delegate.py cannot hide it."""
