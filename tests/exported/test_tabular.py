"""Models as scikit-learn, XGBoost and LightGBM export them, against ONNX Runtime."""

import numpy as np
import pytest
from sklearn import datasets, ensemble, impute, linear_model, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

from formats.onnx import graphs

skl2onnx = pytest.importorskip("skl2onnx", reason="`make test-exported` installs the exporters")
onnxmltools = pytest.importorskip("onnxmltools")
lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")

pytestmark = pytest.mark.filterwarnings("ignore")
FEW = {"n_estimators": 12, "random_state": 0}


def sample(name, holes=False):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    x = x.astype(np.float32)
    if holes:
        x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    return x, y


def agree(proto, x):
    """A ZipMap's maps count as the rows of a tensor."""
    feed = {proto.graph.input[0].name: x}
    expected = [
        np.float32([list(row.values()) for row in y]) if isinstance(y, list) else y
        for y in graphs.oracle(proto.SerializeToString()).run(None, feed)
    ]
    for settings in graphs.SETTINGS:
        loaded = graphs.load(proto, **settings)
        for got, wanted in zip(loaded.run(feed), expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            assert graphs.distance(got, wanted) < 1e-4
    return loaded


def scaled(model):
    return make_pipeline(preprocessing.StandardScaler(), model)


CLASSIFIERS = [
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.ExtraTreesClassifier(max_depth=4, **FEW),
    ensemble.GradientBoostingClassifier(**FEW),
    scaled(ensemble.RandomForestClassifier(**FEW)),
    scaled(linear_model.LogisticRegression()),
    scaled(linear_model.RidgeClassifier()),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(gamma="auto"),
    scaled(svm.SVC(probability=True, random_state=0)),
    scaled(svm.NuSVC(kernel="poly", decision_function_shape="ovo")),
]
REGRESSORS = [
    ensemble.RandomForestRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    linear_model.Ridge(),
    svm.SVR(),
    svm.LinearSVR(),
    svm.OneClassSVM(),
    ensemble.IsolationForest(n_estimators=3, random_state=0),
]
TRANSFORMERS = [
    preprocessing.Binarizer(threshold=3),
    preprocessing.MinMaxScaler(),
    preprocessing.Normalizer("l1"),
    preprocessing.Normalizer("max"),
    preprocessing.RobustScaler(),
    preprocessing.OneHotEncoder(sparse_output=False),
    preprocessing.OrdinalEncoder(),
]


def from_sklearn(model, x, y):
    return skl2onnx.to_onnx(model.fit(x, y), x[:1], target_opset={"": 21, "ai.onnx.ml": 3})


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_scikit_learn_classifiers(model, name):
    x, y = sample(name)
    agree(from_sklearn(model, x[::2], y[::2]), x)


@pytest.mark.parametrize("model", REGRESSORS, ids=str)
def test_scikit_learn_regressors(model):
    x, y = sample("diabetes")
    agree(from_sklearn(model, x[::2], y[::2]), x[1::2])


@pytest.mark.parametrize("model", TRANSFORMERS, ids=str)
def test_scikit_learn_transformers(model):
    x, y = sample("iris")
    x = x.astype(np.int64 if "Encoder" in str(model) else np.float32)
    agree(from_sklearn(model, x, y), x)


def test_a_forest_of_several_targets():
    x, y = sample("linnerud")
    agree(from_sklearn(REGRESSORS[0], x, y), x)


def test_missing_values():
    x, y = sample("wine", holes=True)
    agree(from_sklearn(make_pipeline(impute.SimpleImputer(), CLASSIFIERS[1]), x, y), x)


def declared(x):
    return [("x", onnxmltools.convert.common.data_types.FloatTensorType([None, x.shape[1]]))]


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("name", ["breast_cancer", "wine", "diabetes"])
def test_xgboost(name, holes):
    x, y = sample(name, holes)
    kind = xgboost.XGBRegressor if name == "diabetes" else xgboost.XGBClassifier
    model = kind(n_jobs=1, **FEW).fit(x, y)
    agree(onnxmltools.convert_xgboost(model, initial_types=declared(x)), x)


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("name", ["breast_cancer", "wine", "diabetes"])
def test_lightgbm_with_a_feature_of_categories(name, holes):
    x, y = sample(name, holes)
    x[:, 0] = (np.arange(len(y)) % 3 + 3 * (y > np.median(y))) * 5 % 6
    kind = lightgbm.LGBMRegressor if name == "diabetes" else lightgbm.LGBMClassifier
    model = kind(n_jobs=1, verbose=-1, min_data_per_group=5, **FEW)
    model.fit(x, y, categorical_feature=[0])
    agree(onnxmltools.convert_lightgbm(model, initial_types=declared(x)), x)
