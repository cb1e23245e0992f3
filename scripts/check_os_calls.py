"""Checks that only src/os calls the operating system.

Takes a folder with the library built in it, and the project's root; by default, this one.
Outside src/os, an object may refer only to the library's own symbols and to those allowed here.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# ISO C's functions that only compute: no files, clocks, environment, allocation or exit.
MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs
    floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2
    lrint lround modf nearbyint nextafter pow remainder rint round scalbn sin sinh sqrt tan tanh
    trunc
"""
OTHER_ISO_C = """
    abs bsearch fegetround fesetround labs llabs memchr memcmp memcpy memmove memset qsort snprintf
    sprintf strchr strcmp strcpy strcspn strlen strncmp strpbrk strrchr strspn strstr strtol strtoll
    strtoul strtoull vsnprintf
"""
# These only compute too. POSIX and mingw-w64 both have the first three; compilers emit the rest.
BEYOND_ISO_C = "strcasecmp strncasecmp strnlen bcmp sincos sincosf stpcpy"
ALLOWED = {
    *(name + suffix for name in MATH.split() for suffix in ("", "f")),
    *OTHER_ISO_C.split(),
    *BEYOND_ISO_C.split(),
}

# What the compiler's own runtime has: stack guards, errno, atomics and arithmetic such as __divti3.
COMPILER_SUPPORT = re.compile(
    r"_GLOBAL_OFFSET_TABLE_|__errno_location|__(stack_chk|aarch64|aeabi)_\w+|__[a-z]+[hsdt][ifc]\d"
)
# glibc's headers turn strtol into __isoc23_strtol, and memcpy into __memcpy_chk.
GLIBC_SPELLING = re.compile(r"^__isoc\d+_(\w+)$|^__(\w+)_chk$")


def library_objects(build: Path) -> Iterator[tuple[Path, Path]]:
    """Each source of the library, generated ones too, and an object that the build makes of it."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        made = Path(entry["directory"], words[words.index("-o") + 1]).resolve()
        if made.is_relative_to(build / "src") and made.suffix == ".o":  # not a precompiled header
            yield Path(entry["file"]).resolve(), made


def symbols(paths: list[Path], which: str) -> Iterator[tuple[Path, str]]:
    """In one call, since nm takes far longer to start than to read an object."""
    command = ["nm", "--print-file-name", "--portability", "--extern-only", which, *map(str, paths)]
    for line in subprocess.check_output(command, text=True).splitlines():
        path, _, fields = line.rpartition(": ")
        yield Path(path), fields.split()[0]


def is_allowed(symbol: str) -> bool:
    name = GLIBC_SPELLING.sub(r"\1\2", symbol)
    return name in ALLOWED or bool(COMPILER_SUPPORT.fullmatch(symbol))


def violations(build: Path, src: Path) -> Iterator[str]:
    sources = {made: source for source, made in sorted(library_objects(build))}
    if not sources:
        yield f"{build} compiles nothing of the library"
        return
    own = {name for _, name in symbols(list(sources), "--defined-only")}
    for path, name in symbols(list(sources), "--undefined-only"):
        if not (name in own or is_allowed(name) or sources[path].is_relative_to(src / "os")):
            yield f"{sources[path]}: only src/os may use {name}"


def main() -> int:
    root = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).parent.parent
    found = list(violations(Path(sys.argv[1]).resolve(), root.resolve() / "src"))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
