"""The command line of the scripts that make models."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path


def make_from_command_line(
    description: str, names: Iterable[str], make: Callable[[str, Path], object]
) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all that the folder lacks")
    arguments = parser.parse_args()
    for name in arguments.names or names:
        make(name, arguments.folder)
