import numpy as np
import pytest
from sklearn.linear_model import Ridge

from tfmill.models import ridge


@pytest.mark.parametrize("shape", [(50, 8), (8, 50)], ids=["more examples", "more features"])
def test_ridge_regression_equals_scikit_learns(shape):
    random = np.random.default_rng(0)
    inputs = random.normal(3, 1, shape)
    targets = random.normal(5, 1, (shape[0], 2))
    fitted = ridge.fit(inputs, targets, penalty=2.0)
    expected = Ridge(2.0).fit(inputs, targets)
    np.testing.assert_allclose(fitted.kernel, expected.coef_.T, atol=1e-9)
    np.testing.assert_allclose(fitted.bias, expected.intercept_, atol=1e-9)
