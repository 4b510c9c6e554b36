"""Whatever LAPACK chooses, the features are the same."""

import numpy as np
import pytest
from scipy.stats import ortho_group

from securefedyj_core.expressions.matrices import Matrix, precision_of, principal_axes

WITH_TIES = {
    "no correlation": np.eye(5),
    "two columns": np.array([[1, -0.5], [-0.5, 1]]),
    "equal correlations": 0.75 * np.eye(6) + 0.25,
    "two equal blocks": np.kron(np.eye(2), [[1, 0.5], [0.5, 1]]),
    "constant columns": np.zeros((3, 3)),
    "fewer rows than columns": np.cov(np.random.default_rng(0).normal(size=(8, 3))),
}


def matrix_of(covariance):
    size = len(covariance)
    return Matrix(tuple(map(str, range(size))), np.zeros((size, 1)), np.ones((size, 1)), covariance, 500, 0.1)


def another_lapack(seed, eigh=np.linalg.eigh):
    """It is as right as any, and has other signs, bases and last bits."""

    def decompose(matrix):
        turn = ortho_group.rvs(len(matrix), random_state=seed)
        values, vectors = eigh(turn.T @ matrix @ turn)
        return values, turn @ vectors

    return decompose


@pytest.mark.parametrize("name", WITH_TIES)
def test_equal_eigenvalues_and_equal_loadings_give_the_same_axes_everywhere(name, monkeypatch):
    covariance = WITH_TIES[name]
    matrix, size = matrix_of(covariance), len(covariance)
    axes, precision = principal_axes(matrix, size), precision_of(matrix, True)
    np.testing.assert_allclose(axes.loadings @ axes.loadings.T, np.eye(size), atol=1e-12)
    variances = np.diag(axes.variances)
    np.testing.assert_allclose(axes.loadings @ covariance @ axes.loadings.T, variances, atol=1e-12)
    for seed in range(10):
        monkeypatch.setattr(np.linalg, "eigh", another_lapack(seed))
        for count in range(1, size + 1):
            np.testing.assert_allclose(principal_axes(matrix, count).loadings, axes.loadings[:count], atol=1e-10)
        np.testing.assert_allclose(precision_of(matrix, True), precision, atol=1e-10)
