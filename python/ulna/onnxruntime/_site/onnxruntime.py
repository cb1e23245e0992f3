"""With this folder on the path, `import onnxruntime` gives `ulna.onnxruntime`.

The record beside it answers programs that ask `importlib.metadata` for ONNX Runtime's version.
"""

import sys

import ulna.onnxruntime

sys.modules[__name__] = ulna.onnxruntime
