"""Tree ensembles in both of their forms, against ONNX Runtime."""

import collections
import itertools

import numpy as np
import pytest
from formats.onnx.classical import TRANSFORMS, check_ml, expect_failure, ml_model
from onnx import numpy_helper

import ulna
from formats.onnx import graphs

FEATURES = 5
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Features and thresholds are drawn from few values, so that they are often equal.
VALUES = [-np.inf, -2.5, -1, -1e-42, -0.0, 0, 1e-42, 1, 1.0000001, 3, np.inf]
WHOLE = [-3, -1, -0.0, 1, 2, 3, 40, np.nan]  # ONNX Runtime cuts fractions off to look in a set


def rows(count=70, dtype=np.float32, values=(*VALUES, np.nan)):
    return np.random.default_rng(count).choice(values, (count, FEATURES)).astype(dtype)


def forest(prefix, weigh, trees=11, seed=0, modes=MODES, depth=5):
    """The older form's attributes. `weigh(tree, generator)` gives a leaf's weights by target."""
    generator, columns = np.random.default_rng(seed), collections.defaultdict(list)

    def add(group, **values):
        for name, value in values.items():
            columns[f"{group}_{name}"].append(value)

    def grow(tree, number, levels, numbers):
        is_leaf = levels == 0 or generator.random() < 0.15
        children = (0, 0) if is_leaf else (next(numbers), next(numbers))
        add(
            "nodes",
            treeids=tree,
            nodeids=number,
            modes="LEAF" if is_leaf else str(generator.choice(modes)),
            featureids=int(generator.integers(FEATURES)),
            values=float(generator.choice(VALUES)),
            missing_value_tracks_true=int(generator.integers(2)),
            truenodeids=children[0],
            falsenodeids=children[1],
        )
        for target, weight in weigh(tree, generator).items() if is_leaf else ():
            add(prefix, treeids=tree, nodeids=number, ids=int(target), weights=float(weight))
        for child in () if is_leaf else children:
            grow(tree, child, levels - 1, numbers)

    for tree in range(trees):
        grow(tree, 0, depth, itertools.count(1))
    return dict(columns)


def dense(count, low=0):
    return lambda tree, generator: dict(enumerate(generator.uniform(low, 0.2, count)))


def boosted(count):
    return lambda tree, generator: {tree % count: generator.normal()}


def sparse(count):
    return lambda tree, generator: {generator.integers(count): generator.normal() - 0.5}


def regressor(targets=1, weigh=boosted, **options):
    return {"n_targets": targets, **forest("target", weigh(targets), **options)}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("modes", [*([mode] for mode in MODES), MODES], ids="-".join)
def test_each_test_on_ties_and_special_values(modes, dtype):
    loaded = check_ml("TreeEnsembleRegressor", rows(dtype=dtype), **regressor(modes=modes))
    assert any(layer.kernel.startswith("trees.") for layer in loaded.placements)


@pytest.mark.parametrize("mode", MODES)
def test_a_threshold_that_is_nan(mode):
    attributes = regressor(modes=[mode])
    attributes["nodes_values"][::2] = [np.nan] * len(attributes["nodes_values"][::2])
    check_ml("TreeEnsembleRegressor", rows(), **attributes)


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets, weigh", [(1, dense), (3, dense), (4, sparse)])
def test_regressor_aggregates(targets, weigh, function):
    attributes = regressor(targets, weigh, trees=4)
    if weigh is dense:  # ONNX Runtime forgets the base of a target that gets no weight
        attributes["base_values"] = [0.5] * targets
    check_ml("TreeEnsembleRegressor", rows(), aggregate_function=function, **attributes)


@pytest.mark.parametrize("transform", [*TRANSFORMS, "PROBIT"])
@pytest.mark.parametrize("targets", [1, 3])
def test_regressor_transforms(targets, transform):
    attributes = regressor(targets, dense, trees=2) | {"post_transform": transform}
    check_ml("TreeEnsembleRegressor", rows(), **attributes)


def test_thresholds_in_float64_keep_their_precision():
    attributes = regressor(modes=MODES[:4])
    for name in ("nodes_values", "target_weights"):
        values = np.array(attributes.pop(name)) + 1e-12
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(values)
    check_ml("TreeEnsembleRegressor", rows(dtype=np.float64), **attributes)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 15, 17, 33, 2100])
@pytest.mark.parametrize("trees", [1, 8, 203])
def test_sums_have_the_same_bits_for_any_threads(trees, count):
    x, expected = rows(count), np.zeros((0, 3), np.float32)
    source = ml_model("TreeEnsembleRegressor", x, **regressor(3, dense, trees=trees, depth=4))
    source = source.SerializeToString()
    if count:
        (expected,) = graphs.oracle(source).run(None, {"x": x})
    for threads in (1, 2, 3):
        np.testing.assert_array_equal(ulna.load(source, threads=threads).run(x)[0], expected)


def test_trees_that_are_only_leaves():
    check_ml("TreeEnsembleRegressor", rows(), **regressor(2, dense, depth=0))


@pytest.mark.parametrize("portable", [False, True])
def test_trees_last_through_a_saved_file(tmp_path, portable):
    x = rows()
    source = ml_model("TreeEnsembleRegressor", x, **regressor(3, dense)).SerializeToString()
    ulna.load(source).save(tmp_path / "trees.ulna", portable=portable)
    found = ulna.load(tmp_path / "trees.ulna").run(x)
    graphs.assert_same(found, graphs.oracle(source).run(None, {"x": x}), rtol=0, atol=0)


@pytest.mark.parametrize("has_bases", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("weigh", [dense, boosted, sparse])
def test_classifier_of_many(weigh, transform, has_bases):
    attributes = forest("class", weigh(4), trees=4) | {"classlabels_int64s": [7, -1, 3, 0]}
    attributes |= {"base_values": [0.1, -0.2, 0.3, 0.0]} if has_bases else {}
    check_ml("TreeEnsembleClassifier", rows(), post_transform=transform, **attributes)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_classifier_takes_other_types(dtype):
    attributes = forest("class", dense(3)) | {"classlabels_int64s": [7, -1, 3]}
    check_ml("TreeEnsembleClassifier", rows(dtype=dtype, values=range(-3, 4)), **attributes)


TWO_CLASSES = {
    "chances": dense(1),
    "margins": boosted(1),
    "second": lambda tree, generator: {1: generator.uniform(0, 0.2)},
    "both": dense(2, -0.2),
    "either": sparse(2),
}


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize(
    "form, bases",
    # ONNX Runtime leaves a score unwritten for the one that is missing.
    [pair for pair in itertools.product(TWO_CLASSES, range(3)) if pair != ("either", 1)],
)
def test_classifier_of_two(form, bases, transform):
    attributes = forest("class", TWO_CLASSES[form], trees=4) | {"classlabels_int64s": [5, 9]}
    attributes |= {"base_values": [0.1, -0.05][:bases]} if bases else {}
    check_ml("TreeEnsembleClassifier", rows(), post_transform=transform, **attributes)


def test_classifier_of_one():
    attributes = forest("class", boosted(1)) | {"classlabels_int64s": [5]}
    check_ml("TreeEnsembleClassifier", rows(), **attributes)


def newer_form(dtype=np.float32, seed=0, trees=5, depth=4):
    """Full trees, whose nodes are listed children first."""
    generator, columns, leaves = np.random.default_rng(seed), collections.defaultdict(list), []

    def grow(levels):
        if levels == 0:
            leaves.append(generator.normal())
            return len(leaves) - 1
        for side, child in [(side, grow(levels - 1)) for side in ("true", "false")]:
            columns[f"nodes_{side}nodeids"].append(child)
            columns[f"nodes_{side}leafs"].append(int(levels == 1))
        return len(columns["nodes_trueleafs"]) - 1

    roots = [grow(depth) for _ in range(trees)]
    count = len(columns["nodes_trueleafs"])
    modes = generator.integers(7, size=count)
    sets = [[*generator.choice([-1, 0, 1, 3, 40], 1 + i % 3), np.nan] for i in range(count)]
    tensors = {
        "nodes_modes": modes.astype(np.uint8),
        "nodes_splits": generator.choice(VALUES, count).astype(dtype),
        "leaf_weights": np.array(leaves, dtype),
        "membership_values": np.concatenate([*itertools.compress(sets, modes == 6)], dtype=dtype),
    }
    return {
        "ml_opset": 5,
        "n_targets": 3,
        "tree_roots": roots,
        "nodes_featureids": generator.integers(FEATURES, size=count).tolist(),
        "nodes_missing_value_tracks_true": generator.integers(2, size=count).tolist(),
        "leaf_targetids": generator.integers(3, size=len(leaves)).tolist(),
        **columns,
        **{name: numpy_helper.from_array(array) for name, array in tensors.items()},
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", range(4))
def test_the_newer_form(function, dtype):
    attributes = newer_form(dtype, function)
    check_ml(
        "TreeEnsemble", rows(dtype=dtype, values=WHOLE), aggregate_function=function, **attributes
    )


def test_the_newer_form_numbers_its_transforms_as_the_standard_does():
    """ONNX Runtime has these two the other way round."""
    x = rows(values=WHOLE)
    plain = ml_model("TreeEnsemble", x, **newer_form()).SerializeToString()
    powers = np.exp(graphs.oracle(plain).run(None, {"x": x})[0])
    for code, divisor in ((1, powers.sum(1, keepdims=True)), (2, 1 + powers)):
        proto = ml_model("TreeEnsemble", x, post_transform=code, **newer_form())
        graphs.assert_same(graphs.load(proto).run([x]), [powers / divisor])


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    "change, words",
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LEQ", "BRANCH_LT", "LEAF"]}, "cycle"),
        ({"nodes_truenodeids": [3, 0, 0]}, "tree 0 has no node 3"),
        ({"nodes_falsenodeids": [-1, 0, 0]}, "tree 0 has no node -1"),
        ({"nodes_nodeids": [0, 2, 2]}, "tree 0 has two nodes numbered 2"),
        ({"nodes_featureids": [-1, 0, 0]}, "tests feature -1"),
        ({"nodes_featureids": [0, 0]}, "'nodes_featureids' has 2 values, not 3"),
        ({"nodes_modes": ["BRANCH_LEQ"]}, "'nodes_modes' has fewer than 3"),
        ({"target_treeids": [0, 1]}, "tree 1 has no node 2"),
        ({"target_ids": [0, 1]}, "target 1 of 1"),
        ({"n_targets": 0}, "0 targets"),
    ],
)
def test_broken_trees_are_named(change, words):
    expect_failure("TreeEnsembleRegressor", "INVALID_MODEL", words, **STUMP | change)


def test_broken_trees_of_the_newer_form_are_named():
    whole = newer_form(trees=1, depth=3)
    for change, words in (
        ({"tree_roots": [7]}, "node 7 of 7"),
        ({"nodes_truenodeids": [8] * 7}, "leaf 8 of 8"),
        ({"nodes_trueleafs": [0] * 7}, "cycle"),
    ):
        expect_failure("TreeEnsemble", "INVALID_MODEL", words, rows(), **whole | change)


def test_too_few_features_fail_the_run():
    words = "the trees read 4 features, but the input has 3"
    attributes = STUMP | {"nodes_featureids": [3, 0, 0]}
    expect_failure("TreeEnsembleRegressor", "INVALID_DATA", words, **attributes)


def test_the_limit_on_work_counts_the_longest_walk():
    x = np.zeros((100, 1), np.float32)
    source = ml_model("TreeEnsembleRegressor", x, **STUMP).SerializeToString()
    assert (ulna.load(source, limits={"max_layer_work": 300}).run(x)[0] == 1).all()
    with pytest.raises(ulna.Error, match="max_layer_work"):
        ulna.load(source, limits={"max_layer_work": 299}).run(x)
