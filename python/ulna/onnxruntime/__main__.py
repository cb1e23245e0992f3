"""python -m ulna.onnxruntime COMMAND [ARGUMENT...]

Runs a command in which every Python process imports Ulna in place of ONNX Runtime.
"""

import os
import sys

from ulna.onnxruntime import _SITE

if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
    sys.exit(f"usage: {__doc__}")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_SITE, os.environ.get("PYTHONPATH")]))
try:
    os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error:
    sys.exit(f"cannot run {sys.argv[1]}: {error.strerror}")
