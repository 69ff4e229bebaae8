"""The limits of the colour scale of Q and V."""

import numpy as np
import pytest
from viewer import HeadlessViewer

from hillcar_tui import start
from hillcar_tui.views.values.colour_scale import ScaleHistory, ScaleLimits, compute_anchored_limits
from hillcar_tui.views.values.layers import create_active_layer


def get_limits(viewer):
    layer = create_active_layer(viewer.view_model)
    return layer.low, layer.high


@pytest.mark.parametrize(
    ("values", "is_symmetric", "expected_limits"),
    [
        ([-0.05, -0.048], True, (-0.1, 0.1)),
        ([-5.6, 5.4], True, (-6, 6)),
        ([-13, -1], False, (-20, 0)),
        ([0.2, 1, np.nan, np.inf], False, (0, 1)),
        ([-1, 25], False, (-30, 30)),
        ([-1e-17, 1], False, (0, 1)),
    ],
)
def test_anchored_limits_for_values_are_round_and_include_zero(values, is_symmetric, expected_limits):
    assert compute_anchored_limits(np.array(values), is_symmetric) == expected_limits


@pytest.mark.parametrize(
    ("world", "settings", "expected_signs"),
    [
        ("hill", {}, [-1, 1]),
        ("hill", {"reward": "x + 2"}, [0, 1]),
        ("classic-car", {}, [-1, 0]),
        ("cliff", {}, [-1, 0]),
        ("dyna-maze", {}, [0, 1]),
        ("book", {}, [-1, 1]),
    ],
)
def test_scale_after_first_step_has_the_signs_of_the_rewards(world, settings, expected_signs):
    viewer = HeadlessViewer(start(world, **settings))

    viewer.run.step()

    assert np.sign(get_limits(viewer)).tolist() == expected_signs


@pytest.mark.parametrize("view", ["q", "value"])
def test_scale_during_random_rewinds_never_narrows(view):
    viewer = HeadlessViewer(start(), selected_view=view)
    viewer.run.train(200)
    highs = []

    for episode in [5, *np.random.default_rng(0).integers(5, 200, size=30).tolist()]:
        viewer.run.rewind(episode)
        highs.append(get_limits(viewer)[1])

    assert highs == sorted(highs)
    assert highs[-1] > highs[0]


def test_scale_after_reset_fits_the_new_run():
    viewer = HeadlessViewer(start())
    viewer.run.train(50)
    assert get_limits(viewer)[1] > 0.1

    viewer.session.reset_run()
    viewer.session.take_action("back")

    assert get_limits(viewer) == (-0.1, 0.1)  # The only entry is α·r = 0.1·(−0.5).


def test_scale_of_finished_planner_with_values_far_from_zero_fits_the_values():
    viewer = HeadlessViewer(start("jumps", method="value-iteration", gamma=0.99), selected_view="value")

    viewer.run.train()

    low, high = get_limits(viewer)
    assert 150 < low < 10 / (1 - 0.99**5) <= high < 250  # The best cycle earns 10 in every 5 steps.


def test_scale_history_after_rewinding_from_diverged_values_discards_their_limits():
    history = ScaleHistory()
    history.widen_limits("Q", ScaleLimits(-1e30, 1e30), tick=1000)

    assert history.widen_limits("Q", ScaleLimits(-2, 2), tick=10) == (-2, 2)
