"""docs/operators.md says what the code's tables say."""

import subprocess
import sys
from pathlib import Path

from harness.build import BUILD

ROOT = Path(__file__).parents[2]


def test_the_page_is_current():
    command = [sys.executable, ROOT / "scripts/operator_table.py", BUILD]
    fresh = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    remedy = "stale: run 'python3 scripts/operator_table.py build > docs/operators.md'"
    assert (ROOT / "docs/operators.md").read_text() == fresh, remedy
