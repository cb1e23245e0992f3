"""The operators of ai.onnx.ml, other than trees, against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.classical import TRANSFORMS, check_ml, expect_failure, ml_model
from formats.onnx.graphs import node, random
from onnx import helper, numpy_helper

from formats.onnx import graphs

NUMBERS = [np.float32, np.float64, np.int32, np.int64]
KERNELS = {
    "linear": {"kernel_type": "LINEAR", "kernel_params": [0.0, 0.0, 0.0]},
    "square": {"kernel_type": "POLY", "kernel_params": [0.3, 0.5, 2.0]},
    "cube": {"kernel_type": "POLY", "kernel_params": [0.3, -0.5, 3.0]},
    "radial": {"kernel_type": "RBF", "kernel_params": [0.3, 0.0, 3.0]},
    "sigmoid": {"kernel_type": "SIGMOID", "kernel_params": [0.3, 0.5, 3.0]},
}


def floats(count, scale=1):
    return (random(count) * scale).tolist()


def features(dtype=np.float32):
    return (random(20, 4) * 2).astype(dtype)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("count", [1, 4])
def test_scaler(count, dtype):
    check_ml("Scaler", features(dtype), offset=floats(count), scale=floats(count, 3))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm, dtype):
    x = np.vstack([features(), [0, 0, 0, 0], [-1, -2, -3, -4], [0, -1, -2, 0]]).astype(dtype)
    check_ml("Normalizer", x, norm=norm)
    check_ml("Normalizer", x[0], norm=norm)


def test_binarizer():
    check_ml("Binarizer", features().round(), threshold=1.0)


@pytest.mark.parametrize("count", [1, 4])
def test_imputer(count):
    x = features().round()
    holes = np.where(x == 1, np.nan, x)
    check_ml("Imputer", holes, imputed_value_floats=floats(count), replaced_value_float=np.nan)
    check_ml("Imputer", holes, imputed_value_floats=floats(count), replaced_value_float=-1.0)
    values = [2**40 + i for i in range(count)]
    check_ml("Imputer", x.astype(np.int64), imputed_value_int64s=values, replaced_value_int64=2)


def test_imputer_takes_its_first_value_for_rows_of_any_other_width():
    feeds = [{"x": np.zeros((2, width), np.float32)} for width in (1, 2, 3)]
    for shape in [2, None], [2, 1]:
        model = ml_model("Imputer", feeds[0]["x"], shape, imputed_value_floats=[5.0, 6.0])
        graphs.check(model, *feeds[: shape[1]])


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
@pytest.mark.parametrize("indices", [3, [4, 0, 0], [[1], [2]]])
def test_array_feature_extractor(shape, indices):
    x, nodes = random(*shape), [node("ai.onnx.ml:ArrayFeatureExtractor", "x i")]
    for declared in (shape, None):
        inputs = [graphs.value("x", shape=declared)]
        graphs.check(graphs.model(nodes, inputs, constants={"i": np.array(indices)}), {"x": x})


def test_feature_vectorizer_cuts_and_fills():
    feed = {"a": random(2, 3), "b": random(2, 1), "c": random(2, 2, 2)}
    nodes = [node("ai.onnx.ml:FeatureVectorizer", "a b c", inputdimensions=[2, 3, 4])]
    graphs.check(graphs.model(nodes, feed), feed)
    inputs = [graphs.value(name, shape=[None] * x.ndim) for name, x in feed.items()]
    graphs.check(graphs.model(nodes, inputs), feed)


@pytest.mark.parametrize("spacing", [1, 2**32])
@pytest.mark.parametrize("count", [1, 2, 3, 7, 8, 100])
def test_label_encoder_finds_each_key(count, spacing):
    keys = np.random.default_rng(count).integers(-count, count + 1, count) * spacing + 2**60
    x = np.arange(-count - 2, count + 2) * spacing + 2**60
    x = np.array([x, x + 2**32, -x])
    check_ml("LabelEncoder", x, keys_int64s=keys.tolist(), values_floats=floats(count))
    values = list(range(count))
    check_ml("LabelEncoder", x, keys_int64s=keys.tolist(), values_int64s=values, default_int64=-7)


@pytest.mark.parametrize("ml_opset", [2, 4])
@pytest.mark.parametrize("keys", [[np.nan], [1.5, np.nan, 0.0, -np.inf, 1.5]])
def test_label_encoder_matches_nan_from_opset_4(keys, ml_opset):
    x = np.array([np.nan, 1.5, -0.0, 7, np.inf, -np.inf], np.float32)
    values = list(range(len(keys)))
    check_ml("LabelEncoder", x, keys_floats=keys, values_int64s=values, ml_opset=ml_opset)


def test_label_encoder_with_tensors():
    tensors = {"keys": [0.1, 0.3], "values": [1e-50, 2.0], "default": [0.7]}
    attributes = {f"{k}_tensor": numpy_helper.from_array(np.array(v)) for k, v in tensors.items()}
    check_ml("LabelEncoder", np.array([0.3, 0.2, 0.1]), atol=0, ml_opset=4, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("categories", [[1], [3, -1, 0, 3, 2], [999, 1], [*range(200)]], ids=len)
def test_one_hot_encoder(categories, dtype):
    check_ml("OneHotEncoder", features(dtype), cats_int64s=categories)


def test_one_hot_encoder_can_insist_on_known_categories():
    check_ml("OneHotEncoder", np.array([5, 2, 5]), cats_int64s=[2, 5], zeros=0)
    x = np.array([5, 3])
    expect_failure("OneHotEncoder", "INVALID_DATA", "outside", x, cats_int64s=[2, 5], zeros=0)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("targets", [1, 3])
def test_linear_regressor(targets, transform):
    weights = {"coefficients": floats(4 * targets), "intercepts": floats(targets)}
    check_ml("LinearRegressor", features(), targets=targets, post_transform=transform, **weights)


def test_a_list_is_one_row():
    x = random(4)
    for shape in ([4], None):
        graphs.check(ml_model("LinearRegressor", x, shape, coefficients=floats(4)), {"x": x})


def test_probit():
    x = np.linspace(0.01, 0.99, 30, dtype=np.float32)[:, None]
    check_ml("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("scores, labels", [(1, [4, 9]), (2, [4, 9]), (3, [9, -4, 2])])
def test_linear_classifier(scores, labels, transform, dtype):
    weights = {"coefficients": floats(4 * scores), "intercepts": floats(scores), "multi_class": 1}
    x = features(dtype)
    check_ml("LinearClassifier", x, classlabels_ints=labels, post_transform=transform, **weights)


@pytest.mark.parametrize("one_class", [0, 1])
@pytest.mark.parametrize("kernel", KERNELS)
def test_svm_regressor(kernel, one_class):
    vectors = {"n_supports": 7, "support_vectors": floats(28), "coefficients": floats(7)}
    attributes = {"rho": [0.1], "one_class": one_class, **vectors, **KERNELS[kernel]}
    check_ml("SVMRegressor", features(), **attributes)


def test_svm_regressor_without_vectors():
    attributes = {"n_supports": 0, "coefficients": floats(4), "rho": [0.1], **KERNELS["linear"]}
    check_ml("SVMRegressor", features(), **attributes)


@pytest.mark.parametrize("centre, spread", [(1e4, 1), (0, 1e3)])
def test_a_radial_kernel_is_exact_near_distant_vectors(centre, spread):
    vectors = random(7, 4) * spread + centre
    attributes = {"n_supports": 7, "support_vectors": vectors.ravel().tolist(), "rho": [0.0]}
    x = vectors + np.float32(0.25)
    check_ml("SVMRegressor", x, coefficients=floats(7), **attributes, **KERNELS["radial"])


def machine(sizes, kernel="radial", chances=False):
    classes, vectors = len(sizes), sum(sizes)
    pairs = classes * (classes - 1) // 2
    platt = {"prob_a": (random(pairs) - 2).tolist(), "prob_b": floats(pairs, 0.2)}
    return {
        "classlabels_ints": [3 * i - 1 for i in range(classes)],
        "vectors_per_class": sizes,
        "support_vectors": floats(4 * vectors),
        "coefficients": floats((classes - 1) * vectors),
        "rho": floats(pairs, 0.1),
        **KERNELS[kernel],
        **(platt if chances else {}),
    }


@pytest.mark.parametrize("chances", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("sizes", [[3, 2], [2, 4, 1], [2, 0, 3, 1, 2]], ids=len)
def test_svm_classifier(sizes, kernel, chances):
    check_ml("SVMClassifier", features(), **machine(sizes, kernel, chances))


@pytest.mark.parametrize("transform", TRANSFORMS[1:])
@pytest.mark.parametrize("sizes", [[3, 2], [2, 4, 1]], ids=len)
def test_svm_classifier_transforms_its_scores(sizes, transform):
    check_ml("SVMClassifier", features(), post_transform=transform, **machine(sizes))


@pytest.mark.parametrize("sign", [np.positive, np.abs])
@pytest.mark.parametrize("labels", [[4, 7], [4, 7, 1]], ids=len)
def test_svm_classifier_without_vectors(labels, sign):
    attributes = {"coefficients": sign(random(4 * len(labels))).tolist(), "rho": [0.1]}
    attributes |= {"classlabels_ints": labels, **KERNELS["linear"]}
    check_ml("SVMClassifier", features(), **attributes)


def test_zip_map_gives_its_tensor():
    x, labels = random(3, 2), [7, 4]
    proto = ml_model("ZipMap", x, classlabels_int64s=labels)
    number = helper.make_tensor_type_proto(1, [])
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(7, number))
    proto.graph.output[0].CopyFrom(helper.make_value_info("y", maps))
    (expected,) = graphs.oracle(proto.SerializeToString()).run(None, {"x": x})
    assert graphs.load(proto).run([x])[0].tolist() == [[row[k] for k in labels] for row in expected]


def test_strings_are_refused_by_name():
    weights = {"coefficients": floats(6), "intercepts": floats(2)}
    words = "LinearClassifier.*labels are strings"
    expect_failure(
        "LinearClassifier", "UNSUPPORTED", words, classlabels_strings=["a", "b"], **weights
    )
    expect_failure(
        "LabelEncoder", "UNSUPPORTED", "strings", keys_floats=[1.0], values_strings=["a"]
    )


@pytest.mark.parametrize(
    "change, words",
    [
        ({"rho": [1.0]}, "'rho' has 1 values, not 3"),
        ({"vectors_per_class": [2, 5]}, "'vectors_per_class' has 2 values, not 3"),
        ({"support_vectors": floats(27)}, "27 values of 'support_vectors' do not make 7 rows"),
        ({"prob_a": floats(3), "prob_b": floats(2)}, "'prob_b' has 2 values, not 3"),
    ],
)
def test_lists_that_disagree_are_named(change, words):
    expect_failure(
        "SVMClassifier", "INVALID_MODEL", words, features(), **machine([2, 4, 1]) | change
    )


@pytest.mark.parametrize("weights", [None, floats(4)])
def test_a_scaler_subtracts_before_anything_multiplies(weights):
    """Trees compare its results with thresholds that are such results, and means can be huge."""
    x = features() + np.float32(1e6)
    nodes = [node("ai.onnx.ml:Scaler", "x", "s", offset=[1e6] * 4, scale=floats(4))]
    if weights:
        nodes.append(node("ai.onnx.ml:LinearRegressor", "s", coefficients=weights))
    tolerances = {} if weights else {"rtol": 0, "atol": 0}
    graphs.check(graphs.model(nodes, {"x": x}, nodes[-1].output[0]), {"x": x}, **tolerances)
