import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def waves():
    """The paper's basis (4) of period one, written out independently of the library's."""

    def features(x, harmonics):
        x, harmonics = np.reshape(x, (len(x), -1)), np.reshape(harmonics, (len(harmonics), -1))
        angles = 2 * np.pi * x @ harmonics.T
        return np.sqrt(2) * np.hstack([np.sin(angles), np.cos(angles)])

    return features
