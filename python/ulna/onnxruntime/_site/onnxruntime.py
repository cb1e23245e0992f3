"""With this folder on the path, `import onnxruntime` gives `ulna.onnxruntime`.

The record beside it answers programs that ask `importlib.metadata` for ONNX Runtime's version.
It is an .egg-info, since wheels and source archives are built without any inner .dist-info.
"""

import sys

import ulna.onnxruntime

sys.modules[__name__] = ulna.onnxruntime
