"""A small network for each layer and option, with the results that NumPy gives."""

from formats.armnn.cases import elementwise, matrix, moving, recurrent, reducing, selecting
from formats.armnn.cases.registry import CASES

__all__ = ["CASES", "elementwise", "matrix", "moving", "recurrent", "reducing", "selecting"]
