"""Small models that are fitted on the spot, and converted as their libraries' manuals say."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

FEATURES = 20


def samples(count: int, classes: int = 3, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, FEATURES), np.float32)
    scores = np.sin(x[:, :classes] * 2) + x[:, 5 : 5 + classes] * x[:, 10 : 10 + classes]
    return x, (scores + rng.normal(0, 0.3, scores.shape)).argmax(1)


def from_scikit_learn(kind: str, path: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn import ensemble, linear_model, pipeline, preprocessing, svm

    model = {
        "forest": ensemble.RandomForestClassifier(100, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(random_state=0),
        "svm": pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC()),
        "logistic": pipeline.make_pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression()
        ),
    }[kind]
    x, y = samples(2000)
    # A ZipMap would have ONNX Runtime spend its time on making dictionaries.
    options = {id(model): {"zipmap": False}}
    path.write_bytes(to_onnx(model.fit(x, y), x[:1], options=options).SerializeToString())


def from_booster(library: str, path: Path) -> None:
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    x, y = samples(2000, classes=2)
    x[::7, 1] = np.nan
    types: Any = [("X", FloatTensorType([None, FEATURES]))]
    if library == "xgboost":
        from xgboost import XGBClassifier

        model = onnxmltools.convert_xgboost(XGBClassifier().fit(x, y), initial_types=types)
    else:
        from lightgbm import LGBMClassifier

        fitted = LGBMClassifier(verbose=-1).fit(x, y)
        model = onnxmltools.convert_lightgbm(fitted, initial_types=types, zipmap=False)
    path.write_bytes(model.SerializeToString())


RECIPES: dict[str, Callable[[Path], None]] = {
    **{k: partial(from_scikit_learn, k) for k in ("forest", "boosting", "svm", "logistic")},
    **{library: partial(from_booster, library) for library in ("xgboost", "lightgbm")},
}
