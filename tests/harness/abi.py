"""The former name of harness.build."""

from harness.build import BUILD

__all__ = ["BUILD"]
