import itertools

import numpy as np
import pytest

import trig_mpc as tm


def test_periodic_basis_is_the_papers():
    x, q = np.linspace(-3, 9, 50)[:, None], np.array([1, 2, 7])
    expected = np.sqrt(2) * np.hstack(
        [np.sin(2 * np.pi * q * x / 5), np.cos(2 * np.pi * q * x / 5)]
    )
    basis = tm.TrigBasis.periodic(5, q, 0.5)
    np.testing.assert_allclose(basis(x), expected, atol=1e-12)
    np.testing.assert_array_equal(basis.spectrum, np.full(6, 0.5))


def test_periodic_basis_is_orthonormal_in_several_inputs():
    basis = tm.TrigBasis.periodic([1, 2], [[0, 0], [1, 0], [1, -2], [0, 3]], 1.0)
    grid = np.array(list(itertools.product(np.arange(16) / 16, np.arange(16) / 8)))
    np.testing.assert_allclose(basis(grid).T @ basis(grid) / len(grid), np.eye(7), atol=1e-12)
    assert basis.orthonormal
    assert not tm.TrigBasis.periodic(1, [1, -1], 1.0).orthonormal


@pytest.mark.parametrize("n_rows", [1, 3, 40, 500])
def test_every_route_to_the_features_agrees_with_the_formula(n_rows):
    basis = tm.TrigBasis.for_domain([(0, 1), (1e6, 1e6 + 4), (-1e-6, 1e-6)], 60)
    X = basis.center + np.random.default_rng(0).uniform(-1, 1, (n_rows, 3)) * basis.period
    angles = 2 * np.pi * ((X - basis.center) / basis.period) @ basis.lattice.T
    waves = np.sqrt(2) * np.hstack([np.sin(angles), np.cos(angles)])
    expected = np.column_stack([waves, np.ones(n_rows), 4 * (X - basis.center) / basis.period])
    np.testing.assert_allclose(basis(X), expected, atol=1e-12)
    np.testing.assert_allclose(basis(X[0]), expected[0], atol=1e-12)


def test_the_frequencies_of_largest_density_are_kept():
    lengths = np.array([0.3, 1.0, 0.55])
    basis = tm.TrigBasis.for_domain([(0, 1)] * 3, 81, lengths)
    every = np.array(list(itertools.product(range(-9, 10), repeat=3)))
    lowest = np.sort(((every * lengths) ** 2).sum(axis=1))[1::2][: len(basis.lattice)]
    np.testing.assert_allclose(np.sort(((basis.lattice * lengths) ** 2).sum(axis=1)), lowest)
    assert basis.n_features == 80
    assert len(np.unique(np.vstack([basis.lattice, -basis.lattice]), axis=0)) == basis.n_waves


def test_an_angle_keeps_its_period():
    basis = tm.TrigBasis.for_domain([(-np.pi, np.pi), (0, 1)], 40, periodic=[0])
    np.testing.assert_allclose(basis([0.3, 0.2]), basis([0.3 + 2 * np.pi, 0.2]), atol=1e-12)


def test_derivatives_match_differences():
    basis, x = tm.TrigBasis.for_domain([(0, 1), (-2, 2)], 30), np.array([0.3, 2.5])
    differences = (basis(x + 1e-6 * np.eye(2)) - basis(x - 1e-6 * np.eye(2))) / 2e-6
    np.testing.assert_allclose(basis.derivatives(x), differences, atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "domain must be one"),
        (([(1, 1)],), "domain is empty"),
        (([(0, np.nan)],), "domain holds nan"),
        (([(0, np.inf)],), "unbounded"),
        (([(0, 1)], 10**9), "n_features .* limit"),
        (([(0, 1)] * 5, 4), "n_features=4"),
        (([(0, 1)], 20, -1.0), "lengthscale"),
        (([(0, 1)], 20, None, [1]), "periodic"),
    ],
)
def test_bad_domains_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        tm.TrigBasis.for_domain(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, [1], 1.0), "period"),
        ((1, [], 1.0), "harmonics"),
        ((1, [1.5], 1.0), "harmonics"),
        ((1, range(1, 10**9), 1.0), "harmonics"),
        ((1, [1, 2], [1.0, 1.0, 1.0]), "spectrum"),
        ((1, [1], 0.0), "spectrum"),
    ],
)
def test_bad_harmonics_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        tm.TrigBasis.periodic(*arguments)
