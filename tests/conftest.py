"""Lets the tests import the Python package from the build tree."""

import sys

from harness.build import BUILD

sys.path.insert(0, str(BUILD / "python"))
