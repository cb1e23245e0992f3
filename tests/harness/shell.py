"""Runs other programs, such as build tools."""

import os
import subprocess


def run(*command, env=None, **options):
    """The standard output of a command that must succeed. `env` adds to the environment."""
    environment = {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout
