"""The app with a reward formula that is undefined in some states."""

import numpy as np
import pytest
from user import async_test, run_app

from hillcar_tui import start
from hillcar_tui.simulation.analysis.cell_history import describe_transitions

pytestmark = pytest.mark.usefixtures("fast_animations", "interpreter_only")

REWARD_FORMULA = "sqrt(abs(x+0.425)-0.02)"


@pytest.mark.slow
@pytest.mark.parametrize("keys", [["right"] * 3, ["t"], ["f"]])
@async_test
async def test_app_with_an_undefined_reward_reports_x_and_keeps_q_finite(keys):
    async with run_app(start(reward=REWARD_FORMULA)) as user:
        await user.press_keys("left", "n", *keys)
        await user.wait_until_idle()

        user.assert_displayed("no finite value at x = −0.4")
        assert np.isfinite(user.active_run.tables.q).all()
        assert user.active_run.tables.q.any()


def test_describe_transitions_with_an_undefined_reward_labels_every_action():
    run = start(reward=REWARD_FORMULA, bins="150x100")
    cell = run.world.physics.get_cell([-0.425, 0.0])

    descriptions = describe_transitions(run.create_snapshot(), cell)

    assert len(descriptions) == 2
    for description in descriptions.values():
        assert description.endswith("r undefined")
