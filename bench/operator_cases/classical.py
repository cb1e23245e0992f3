"""The ai.onnx.ml domain, on a table of 10,000 rows, and counting n-grams."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import numpy_helper

from .case import FLOAT32, Case, Made, Random, indices

ROWS, COLUMNS = 10_000, 30
TABLE, FEW_ROWS = (ROWS, COLUMNS), (500, COLUMNS)
TREES, SPLITS = 50, 63  # each is full, and has one leaf more than it has splits


def case(op: str, variant: str, types: Any, inputs: list[Any], **attributes: Any) -> Case:
    outputs = 2 if op.endswith("Classifier") else 1
    opset = 5 if op == "TreeEnsemble" else 3
    return Case(f"ai.onnx.ml:{op}", variant, types, inputs, attributes, outputs, opset)


def numbers(count: int) -> list[float]:
    return [float(number) for number in np.random.default_rng(count).uniform(-1, 1, count)]


def features() -> Iterator[Case]:
    holes = Made(lambda g: np.where(g.random(TABLE) < 0.1, np.nan, g.random(TABLE)))
    means = numbers(COLUMNS)
    yield case(
        "Imputer", "", FLOAT32, [holes], imputed_value_floats=means, replaced_value_float=np.nan
    )
    yield case("Imputer", "", ("int64",), [TABLE], imputed_value_int64s=[7], replaced_value_int64=0)
    yield case("Scaler", "", ("float32", "float64", "int64"), [TABLE], offset=means, scale=means)
    yield case("Binarizer", "", FLOAT32, [TABLE], threshold=0.5)
    for norm in ("MAX", "L1", "L2"):
        yield case("Normalizer", norm, FLOAT32, [Random(TABLE, 0, 4)], norm=norm)
    yield case("ArrayFeatureExtractor", "", ("float32", "int64"), [TABLE, list(range(0, 30, 3))])
    yield case("FeatureVectorizer", "", FLOAT32, [TABLE, TABLE], inputdimensions=[COLUMNS] * 2)
    for count in (10, 1000):
        keys, found = list(range(0, 3 * count, 3)), indices((100_000,), 3 * count)
        table = {"keys_int64s": keys, "values_floats": numbers(count)}
        yield case("LabelEncoder", f"{count} keys", ("int64",), [found], **table)
    categories = [indices((ROWS, 1), 30)]
    yield case("OneHotEncoder", "", ("int64",), categories, cats_int64s=list(range(30)))
    pairs = np.random.default_rng(0).permutation(200 * 200)[:300]
    counting = {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 0,
        "ngram_counts": [0, 200],
        "ngram_indexes": list(range(500)),
        "pool_int64s": [*range(200), *np.stack(np.divmod(pairs, 200), axis=1).ravel().tolist()],
    }
    yield Case("TfIdfVectorizer", "", ("int64",), [indices((100, 200), 250)], counting)


def models() -> Iterator[Case]:
    linear = {"coefficients": numbers(10 * COLUMNS), "intercepts": numbers(10)}
    yield case("LinearRegressor", "", FLOAT32, [TABLE], targets=10, **linear)
    classes = {"classlabels_ints": list(range(10)), "post_transform": "SOFTMAX"}
    yield case("LinearClassifier", "", FLOAT32, [TABLE], **linear, **classes)
    machine = {
        "kernel_type": "RBF",
        "kernel_params": [0.01, 0.0, 3.0],
        "support_vectors": numbers(200 * COLUMNS),
        "coefficients": numbers(200),
        "rho": [0.1],
    }
    yield case("SVMRegressor", "", FLOAT32, [FEW_ROWS], n_supports=200, **machine)
    classes = {"classlabels_ints": [0, 1], "vectors_per_class": [100, 100]}
    yield case("SVMClassifier", "", FLOAT32, [FEW_ROWS], **machine, **classes)


def forests() -> Iterator[Case]:
    """Node n of a tree has the children 2n + 1 and 2n + 2."""
    tree, node = np.divmod(np.arange(TREES * (2 * SPLITS + 1)), 2 * SPLITS + 1)
    splits = node < SPLITS
    columns = np.random.default_rng(0).integers(0, COLUMNS, node.size)
    values = np.array(numbers(node.size), np.float32)
    nodes = {
        "nodes_treeids": tree.tolist(),
        "nodes_nodeids": node.tolist(),
        "nodes_featureids": columns.tolist(),
        "nodes_values": values.tolist(),
        "nodes_modes": np.where(splits, "BRANCH_LEQ", "LEAF").tolist(),
        "nodes_truenodeids": (splits * (2 * node + 1)).tolist(),
        "nodes_falsenodeids": (splits * (2 * node + 2)).tolist(),
    }

    def leaves(prefix: str, targets: int) -> dict[str, Any]:
        lists = {"treeids": tree, "nodeids": node, "ids": node % targets, "weights": values}
        return {f"{prefix}_{name}": array[~splits].tolist() for name, array in lists.items()}

    rows = [FEW_ROWS]
    yield case(
        "TreeEnsembleRegressor", "", FLOAT32, rows, n_targets=1, **nodes, **leaves("target", 1)
    )
    classes = {"classlabels_int64s": [0, 1, 2], **leaves("class", 3)}
    yield case("TreeEnsembleClassifier", "", FLOAT32, rows, **nodes, **classes)

    children = {}
    for side, child in [("true", 2 * node[splits] + 1), ("false", 2 * node[splits] + 2)]:
        is_leaf = child >= SPLITS
        index = tree[splits] * (SPLITS + is_leaf) + child - is_leaf * SPLITS
        children[f"nodes_{side}nodeids"] = index.tolist()
        children[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist()
    yield case(
        "TreeEnsemble",
        "",
        FLOAT32,
        rows,
        n_targets=1,
        tree_roots=list(range(0, TREES * SPLITS, SPLITS)),
        nodes_featureids=columns[splits].tolist(),
        nodes_splits=numpy_helper.from_array(values[splits]),
        nodes_modes=numpy_helper.from_array(np.zeros(TREES * SPLITS, np.uint8)),
        leaf_targetids=[0] * TREES * (SPLITS + 1),
        leaf_weights=numpy_helper.from_array(values[~splits]),
        **children,
    )


def cases() -> Iterator[Case]:
    for part in (features, models, forests):
        yield from part()
