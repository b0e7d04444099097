from pathlib import Path

import trig_mpc as tm
from tests.control.rigs import cart, prediction_errors, run


def test_a_stored_controller_of_version_1_knows_the_plant_from_its_first_step():
    loaded = tm.LearningMPC.load(Path(__file__).with_name("v1_controller.npz"), cart())
    fresh = tm.LearningMPC(cart())
    assert loaded.learner.n_samples == 99
    known, unknown = (prediction_errors(c, run(c, 10)[0]).max() for c in (loaded, fresh))
    assert known < 0.005 < unknown / 3
