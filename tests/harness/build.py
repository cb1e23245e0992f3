"""The build under test, whose folder ULNA_BUILD names."""

import os
from pathlib import Path

BUILD = Path(os.environ.get("ULNA_BUILD", "build")).resolve()
