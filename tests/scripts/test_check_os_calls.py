"""The check of operating-system calls, on libraries of two small files."""

import json
import subprocess
import sys

import pytest

from harness.command import ROOT

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("math", "stdio", "stdlib", "unistd"))


def check(root, sources):
    entries = []
    for index, (name, text) in enumerate(sources.items()):
        source = root / "src" / name
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(HEADERS + text)
        command = f"cc -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-all -o src/{index}.o -c {source}"
        subprocess.run(command.split(), cwd=root, check=True)
        entries.append({"directory": str(root), "file": str(source), "command": command})
    (root / "compile_commands.json").write_text(json.dumps(entries))
    script = ROOT / "scripts/check_os_calls.py"
    return subprocess.run([sys.executable, script, root, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("folder", "call", "refused"),
    [
        ("os", "getpid()", None),
        ("base", "own()", None),
        ("base", "lround(exp(n))", None),
        ("base", 'snprintf(text, n, "%d", n)', None),
        ("base", "getpid()", "getpid"),
        ("backends/os", "getpid()", "getpid"),
        ("base", 'getenv("A") != NULL', "getenv"),
        ("base", "read(0, text, n)", "read"),
    ],
)
def test_only_os_may_call_the_system(tmp_path, folder, call, refused):
    caller = f"long own(void); long caller(int n) {{ char text[8]; return {call}; }}"
    result = check(tmp_path, {"os/own.c": "long own(void) { return 1; }", f"{folder}/x.c": caller})
    assert result.returncode == (1 if refused else 0), result.stderr
    if refused:
        assert f"src/{folder}/x.c" in result.stderr and refused in result.stderr


def test_a_build_without_the_library_fails(tmp_path):
    assert "compiles nothing" in check(tmp_path, {}).stderr
