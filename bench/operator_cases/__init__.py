"""The cases of bench/operators.py, a module for each family of operators."""

from . import classical, elementwise, matrix, moving, quantized, reducing, transformer
from .case import Case

FAMILIES = {
    module.__name__.rpartition(".")[2]: list[Case](module.cases())
    for module in (elementwise, reducing, moving, matrix, transformer, quantized, classical)
}
