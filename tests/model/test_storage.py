import copy
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import trig_mpc as tm

BASIS = tm.TrigBasis.for_domain([(-1, 1)] * 2, 21)
KINDS = {
    "default": {},
    "forgetting": {"forgetting": 0.99, "tube": None},
    "window": {"basis": BASIS, "window": 30, "gamma": 1e-3},
    "certified": {"basis": BASIS, "tube": tm.Certified(noise=50.0, norm=20.0)},
}
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (260, 2))
Y = np.column_stack([np.sin(3 * X[:, 0]), X[:, 1] ** 2]) + 0.02 * RNG.standard_normal((260, 2))
Y[100] += 30
Y[200:] += 0.5


@pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
def test_a_model_continues_exactly_from_any_moment(settings, tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model.npz")
        return tm.TrigRidge.load(tmp_path / "model.npz")

    copiers = [reloaded, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
    original, twin = tm.TrigRidge(**settings), tm.TrigRidge(**settings)
    for step, sample in enumerate(zip(X, Y, strict=True)):
        update = original.last_update
        if update is None or update.tuning or update.glitch or step % 10 == 0:
            twin = copiers[step % 3](twin)
        original.update(*sample)
        twin.update(*sample)
        np.testing.assert_array_equal(twin.predict(X[:3]), original.predict(X[:3]))
    np.testing.assert_array_equal(twin.linearize(X).radius, original.linearize(X).radius)


def test_reading_a_model_does_not_change_its_future():
    read, unread = (tm.TrigRidge(basis=BASIS, gamma=1e-3, window=40) for _ in range(2))
    for sample in zip(X, Y, strict=True):
        assert read.update(*sample).radius_parameters.size and read.predict(X).size
    np.testing.assert_array_equal(
        read.weights, unread.update(X[:200], Y[:200]).update(X[200:], Y[200:]).weights
    )


@pytest.mark.parametrize("name", ["tuned", "given"])
def test_stored_files_of_version_1_still_load_and_learn(name):
    model, extras = tm.TrigRidge.load_with_extras(Path(__file__).with_name(f"v1_{name}.npz"))
    np.testing.assert_allclose(model.predict(extras["X"]), extras["predictions"], atol=1e-9)
    np.testing.assert_allclose(model.radius(extras["X"]), extras["radii"], rtol=1e-9)
    model.update(X[:100], Y[:100])
    assert np.abs(model.predict(X[:100]) - Y[:100]).mean() < 0.05


@pytest.fixture
def saved(tmp_path):
    tm.TrigRidge(basis=BASIS).fit(X, Y).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, edit):
    with np.load(path, allow_pickle=False) as archive:
        entries = dict(archive)
    entries["header"] = np.frombuffer(edit(entries["header"].tobytes().decode()).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **entries)


def test_truncated_damaged_and_foreign_files_are_refused(saved):
    whole = saved.read_bytes()
    flipped = whole[:3000] + bytes([whole[3000] ^ 1]) + whole[3001:]
    np.savez(saved.with_name("other.npz"), weights=np.ones(3))
    foreign = [b"x,y\n1,2\n", pickle.dumps([1]), saved.with_name("other.npz").read_bytes()]
    for contents in [b"", whole[:100], whole[:-30], flipped, *foreign]:
        saved.write_bytes(contents)
        with pytest.raises(ValueError, match="not a saved trig-mpc model"):
            tm.TrigRidge.load(saved)


def test_a_newer_version_is_refused(saved):
    rewrite(saved, lambda header: json.dumps(json.loads(header) | {"version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        tm.TrigRidge.load(saved)


def test_only_the_models_own_classes_are_built(saved):
    rewrite(saved, lambda header: header.replace("layout.Layout", "storage.Path"))
    with pytest.raises(ValueError, match="Path is no part of a model"):
        tm.TrigRidge.load(saved)


def test_a_failed_save_leaves_the_old_file_and_no_litter(saved, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    before = saved.read_bytes()
    with pytest.raises(TypeError, match="can't be saved"):
        tm.TrigRidge().save(saved, extras={"note": object()})
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        tm.TrigRidge().save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
