"""Trains the demo's model, and writes it beside this script with its labels and a picture.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository (CC BY 4.0): 1,797 digits of 8x8 pixels.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

FOLDER = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SIDE = 8


def to_onnx(classifier: MLPClassifier) -> onnx.ModelProto:
    names = ["hidden/weights", "logits/weights", "hidden/bias", "logits/bias"]
    arrays = [*classifier.coefs_, *classifier.intercepts_]
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["picture"], ["pixels"], "flatten"),
            helper.make_node(
                "Gemm", ["pixels", "hidden/weights", "hidden/bias"], ["sums"], "hidden"
            ),
            helper.make_node("Relu", ["sums"], ["features"], "relu"),
            helper.make_node(
                "Gemm", ["features", "logits/weights", "logits/bias"], ["scores"], "logits"
            ),
            helper.make_node("Softmax", ["scores"], ["probabilities"], "softmax"),
        ],
        "digits",
        [helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, [1, 1, SIDE, SIDE])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, [1, len(NAMES)])],
        [
            numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in zip(names, arrays, strict=True)
        ],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def to_picture(ink: NDArray[np.float64]) -> Image.Image:
    paper = np.round(255 * (1 - ink)).astype(np.uint8).reshape(SIDE, SIDE)
    return Image.fromarray(paper).resize((96, 96), Image.Resampling.BICUBIC)


def main() -> None:
    counts, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(counts / 16, digits, random_state=0)
    # Both light on dark and dark on light, since pictures come either way.
    classifier = MLPClassifier((96,), alpha=0.01, max_iter=400, random_state=0)
    classifier.fit(np.concatenate([train, 1 - train]), np.tile(train_digits, 2))
    print(f"{classifier.score(1 - test, test_digits):.1%} of {len(test)} held-out digits are right")

    onnx.save(to_onnx(classifier), FOLDER / "digits.onnx")
    (FOLDER / "labels.txt").write_text("".join(f"{name}\n" for name in NAMES))
    to_picture(test[test_digits == 3][0]).save(FOLDER / "three.png")


if __name__ == "__main__":
    main()
