"""The scikit-learn protocols of feature maps and models."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

import valuecast as vc
from tests.errors import raises_code
from valuecast.features import Concat, Custom, Fourier, Identity, Tiles
from valuecast.learners import TD

STATES = np.random.default_rng(0).random((20, 2))


@pytest.mark.parametrize("container", ["default", "pandas", "polars"])
def test_set_output_keeps_pipeline_predictions(container):
    pipeline = make_pipeline(StandardScaler(), Fourier([-3, -3], [3, 3]), Ridge())
    expected = clone(pipeline).fit(STATES, STATES[:, 0]).predict(STATES)
    pipeline = clone(pipeline.set_output(transform=container)).set_params(fourier__order=3)
    np.testing.assert_allclose(pipeline.fit(STATES, STATES[:, 0]).predict(STATES), expected)
    library = type(pipeline[:-1].transform(STATES)).__module__.partition(".")[0]
    assert library == ("numpy" if container == "default" else container)


def test_pandas_output_keeps_index_and_names_columns():
    frame = pd.DataFrame(STATES, index=range(100, 120))
    features = Identity().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(features, frame.set_axis(["identity0", "identity1"], axis=1))


def test_set_output_rejects_unknown_container_and_sparse_data_frame():
    with raises_code(vc.SettingError, "output.unknown_container", transform="arrow"):
        Identity().set_output(transform="arrow")
    with raises_code(vc.SettingError, "output.sparse_data_frame"):
        Tiles([0, 0], 1).set_output(transform="pandas").transform(STATES)


def test_model_ignores_set_output():
    model = vc.LinearValue(Identity(2).set_output(transform="pandas"), TD(0.1), gamma=0.9)
    assert type(model.gradient(STATES)) is np.ndarray


@pytest.mark.parametrize(
    "features", [Tiles([0, 0], 1), Identity(), Custom(np.square), Concat(Identity(), np.square)]
)
def test_get_feature_names_out_names_each_column(features):
    pipeline = make_pipeline(clone(features)).fit(STATES)
    names = pipeline.get_feature_names_out()
    assert len(set(names)) == pipeline.transform(STATES).shape[1]
    assert clone(features).get_feature_names_out(["a", "b"]).tolist() == names.tolist()


def test_get_feature_names_out_requires_known_width():
    with raises_code(vc.SettingError, "features.not_fitted"):
        Identity().get_feature_names_out()


def test_check_is_fitted_follows_model_state():
    model = vc.LinearValue(Identity(2), TD(0.1), gamma=0.9)
    assert get_tags(model).requires_fit
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    check_is_fitted(model.fit(vc.Trajectories.from_examples(STATES, STATES[:, 0])))
