"""Stock learners, for a target that doesn't say how it was trained."""

from typing import Any

from sklearn import ensemble, linear_model, neighbors, neural_network, tree
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

_MOST_CATEGORIES = 100


def stock_learners(kind: str, regression: bool) -> dict[str, Any]:
    """By their descriptions. `kind` is the kind of input."""
    role, sparse = "Regressor" if regression else "Classifier", kind in ("texts", "sparse")
    forest, boosting = (getattr(ensemble, name + role) for name in ("RandomForest", "HistGradientBoosting"))
    network = getattr(neural_network, f"MLP{role}")(max_iter=60, batch_size=128)
    trees = {
        "a random forest": forest(),
        "a random forest with leaves of 5": forest(min_samples_leaf=5),
        "a decision tree": getattr(tree, f"DecisionTree{role}")(),
    }
    if not sparse:
        trees |= {f"{n} rounds of boosting": boosting(max_iter=n, early_stopping=False) for n in (100, 250)}
    scaled = {
        "a linear model": linear_model.Ridge() if regression else linear_model.LogisticRegression(max_iter=300),
        "5 nearest neighbours": getattr(neighbors, f"KNeighbors{role}")(),
        "a small network": TransformedTargetRegressor(network, transformer=StandardScaler()) if regression else network,
    }
    scaler = "passthrough" if kind in ("texts", "images") else MaxAbsScaler() if sparse else StandardScaler()
    return {name: make_pipeline(_encoder(kind), learner) for name, learner in trees.items()} | {
        name: make_pipeline(_encoder(kind), scaler, learner) for name, learner in scaled.items()
    }


def _encoder(kind: str) -> Any:
    if kind == "texts":
        return TfidfVectorizer(max_features=5000, token_pattern=r"\S+")
    if kind != "table":
        return "passthrough"
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False)
    by_type = ColumnTransformer(
        [("numbers", SimpleImputer(strategy="median"), make_column_selector(dtype_include="number"))], remainder=one_hot
    )
    return make_pipeline(FunctionTransformer(_numbers_and_text), by_type)


def _numbers_and_text(frame: Any) -> Any:
    def plain(column: Any) -> Any:
        if column.dtype.kind == "M":
            return column.dt.year + column.dt.dayofyear / 366
        return column.astype(float) if column.dtype.kind in "biuf" else column.astype(object).fillna("").astype(str)

    return frame.apply(plain)
