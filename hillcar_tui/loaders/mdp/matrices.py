"""Loads an MDP from the matrices of pymdptoolbox, of MDPtoolbox for MATLAB or R, or of QuantEcon."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.types import Array
from hillcar_tui.core.settings import UNIT_INTERVAL
from hillcar_tui.core.transition_model import OutcomeArrays
from hillcar_tui.core.world_parameters import AUTO_AXES
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.formats.delimited_text import MAX_MAGNITUDE
from hillcar_tui.loaders.mdp.file_settings import FileSettings, format_unused_names, get_setting_name
from hillcar_tui.loaders.mdp.matrix_layouts import (
    SHAPE_LABELS,
    MatrixMdp,
    create_shape_error,
    find_axis_orders,
    infer_axis_orders,
    is_dense_3d,
    read_pair_form,
    read_product_form,
)
from hillcar_tui.loaders.mdp.matrix_variables import (
    REWARD_NAMES,
    TRANSITION_NAMES,
    MatrixVariable,
    VariablePool,
    convert_to_matrices,
    convert_to_vector,
    format_shape,
    has_length,
    is_array,
    load_variables,
)
from hillcar_tui.loaders.mdp.validation import (
    DEFAULT_START,
    add_summary_notes,
    apply_start_state,
    build_mdp_world,
)

TERMINAL_REWARD_NAMES = ("h", "v_term")
"""MDPtoolbox's name and QuantEcon's."""


def read_matrix_world(name: str, path: Path) -> TabularWorld:
    return create_matrix_world(name, load_variables(path), is_matlab=path.suffix.lower() == ".mat")


def create_matrix_world(name: str, values: Mapping[Any, Any], is_matlab: bool = False) -> TabularWorld:
    """Build the world. If the order of P's axes is ambiguous, a run must set the parameter `axes`."""
    with _prefix_errors(name):
        source = _read_source(name, VariablePool(values), default_order="ssa" if is_matlab else "ass")
        return source.build_world(AUTO_AXES)


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None


@dataclass(frozen=True)
class _MatrixSource:
    """A copy of the parsed variables, so that the caller may change its arrays afterwards."""

    name: str
    mdps_by_order: Mapping[str, MatrixMdp]
    """The MDP under each axis order that the shape of P allows."""
    inferred_orders: Sequence[str]
    """The orders that remain possible without the parameter `axes`."""
    shape: str | None
    """The shape of P, or None if P is not a 3-D array."""
    settings: Mapping[str, Any]
    terminal_rewards: Array | None
    notes: Sequence[str]

    def build_world(self, axes: str) -> TabularWorld:
        orders = self.inferred_orders if axes == AUTO_AXES else [axes]
        if orders[0] not in self.mdps_by_order:
            raise BadInput(f"P is {self.shape}, and --axes {axes} means {SHAPE_LABELS[axes]}")
        mdp = self.mdps_by_order[orders[0]]
        world = _create_world(self.name, mdp)
        world.settings = self.settings
        world.terminal_rewards = self.terminal_rewards
        if len(orders) == 1:
            _check_illegal_actions(world, mdp)
            _check_terminal_rewards(world)
        else:
            choices = " or ".join(f"--axes {order} ({SHAPE_LABELS[order]})" for order in orders)
            world.ambiguity_error = (
                f"P has as many actions as states, so the order of its axes is ambiguous; give {choices}"
            )
        if len(self.mdps_by_order) > 1:
            add_summary_notes(world, [f"P is {SHAPE_LABELS[orders[0]]}"])
        add_summary_notes(world, self.notes)
        if self.shape is not None:
            world.declare_parameters({"start": DEFAULT_START, "axes": axes}, self.rebuild_world)
        return world

    def rebuild_world(self, parameters: Mapping[str, Any]) -> TabularWorld:
        with _prefix_errors(self.name):
            world = self.build_world(parameters["axes"])
            if world.ambiguity_error is not None:
                raise BadInput(world.ambiguity_error)
        return apply_start_state(world, parameters["start"])


def _read_source(name: str, variables: VariablePool, default_order: str) -> _MatrixSource:
    """Read the MDP and its settings. `default_order` is the conventional axis order of the file format."""
    variable_names = ", ".join(variable.name for variable in variables.unused_variables)[:200]
    transition_variable = _pop_matrix(variables, TRANSITION_NAMES)
    reward_variable = _pop_matrix(variables, REWARD_NAMES)
    if transition_variable is None or reward_variable is None:
        raise BadInput(f"a matrix world needs the variables P and R; found: {variable_names or 'none'}")

    transitions = convert_to_matrices(transition_variable)
    if is_dense_3d(transitions):
        rewards = convert_to_matrices(reward_variable)
        orders = sorted(find_axis_orders(transitions), key=lambda order: order != default_order)
        if not orders:
            raise create_shape_error(transitions)
        mdps_by_order = {order: read_product_form(name, transitions, rewards, order) for order in orders}
    elif indices := _pop_pair_indices(variables):
        mdps_by_order = {default_order: read_pair_form(name, transitions, reward_variable, *indices)}
    else:
        rewards = convert_to_matrices(reward_variable)
        mdps_by_order = {default_order: read_product_form(name, transitions, rewards, default_order)}

    settings = FileSettings(is_beta_gamma_alias=True)
    notes = []
    _pop_discount(variables, settings)
    terminal_rewards = _pop_terminal_rewards(variables, next(iter(mdps_by_order.values())).state_count)
    if terminal_rewards is not None:
        notes.append(f"{terminal_rewards.name} is the terminal reward, which only finite-horizon uses")
        # N is MDPtoolbox's horizon. Without h, it is as often the number of states.
        if horizon := variables.pop_first(["N"], lambda value: not is_array(value)):
            with _prefix_errors(horizon.name):
                settings.add_value("steps", horizon.value)
            notes.append(f"{horizon.name} sets steps")
    notes += format_unused_names("variable", (variable.name for variable in variables.unused_variables))
    return _MatrixSource(
        name=name,
        mdps_by_order=mdps_by_order,
        inferred_orders=infer_axis_orders(
            mdps_by_order, default_order, transition_variable.field_name == "Q"
        ),
        shape=format_shape(transitions) if is_dense_3d(transitions) else None,
        settings=settings.values,
        terminal_rewards=None if terminal_rewards is None else terminal_rewards.value,
        notes=notes,
    )


def _pop_pair_indices(variables: VariablePool) -> tuple[MatrixVariable, MatrixVariable] | None:
    state_indices = variables.pop_first(["s_indices"], is_array)
    action_indices = variables.pop_first(["a_indices"], is_array)
    if state_indices is None and action_indices is None:
        return None
    if state_indices is None or action_indices is None:
        raise BadInput("the state-action pair form needs both s_indices and a_indices")
    return state_indices, action_indices


def _pop_matrix(variables: VariablePool, names: tuple[str, ...]) -> MatrixVariable | None:
    """Pop the first array in `names`. Fall back to a scalar `names[0]`, for an MDP with one state."""
    return variables.pop_first(names, is_array) or variables.pop_first(names[:1], lambda _: True)


def _create_world(name: str, mdp: MatrixMdp) -> TabularWorld:
    outcomes = mdp.get_outcomes()
    return build_mdp_world(
        name=name,
        action_names=list(map(str, range(mdp.action_count))),
        state_names=list(map(str, range(mdp.state_count))),
        outcomes=outcomes,
        start_distribution=_get_start_distribution(outcomes, mdp.state_count),
    )


def _check_illegal_actions(world: TabularWorld, mdp: MatrixMdp) -> None:
    """Reject ambiguous zero rows and infinite rewards, and note the remaining zero rows in the summary."""
    zero_rows = mdp.get_zero_rows()
    pair_rewards = mdp.pair_rewards.reshape(zero_rows.shape)

    # Elsewhere a row of zeros can mean that the episode ends with the action's reward.
    rewarded_rows = zero_rows & (pair_rewards != 0) & (pair_rewards != -np.inf)
    if mdp.has_state_rewards:
        rewarded_rows &= zero_rows.all(axis=1, keepdims=True)
    if rewarded_rows.any():
        state, action = np.argwhere(rewarded_rows)[0]
        raise BadInput(
            f"state {state}, action {action}: the probabilities sum to 0, but the reward is "
            f"{pair_rewards[state, action]:g}; set the reward to 0 or -inf if the action is illegal, "
            "or add a next state if it ends the episode"
        )

    # A state without a legal action has the value 0 here, and -inf by the Bellman equation.
    infeasible_states = ~world.nonterminal_mask & ~zero_rows.all(axis=1)
    next_states = world.physics.next_states
    is_infeasible_outcome = infeasible_states[next_states]
    if is_infeasible_outcome.any():
        state = next_states[is_infeasible_outcome.argmax()]
        raise BadInput(
            f"state {state} can be reached, and every action in it has the reward -inf; "
            "give one a finite reward, or set its rows of P to 0 if it is terminal"
        )

    if zero_row_count := int((zero_rows & (pair_rewards != -np.inf)).sum()):
        add_summary_notes(world, [f"rows of zeros in P, read as illegal actions: {zero_row_count:,}"])


def _get_start_distribution(outcomes: OutcomeArrays, state_count: int) -> Array:
    """Start in state 0. If no action leaves it, start uniformly in the states that an action does leave."""
    start_states = np.unique(outcomes.states[outcomes.states != outcomes.next_states])
    if not len(start_states):
        start_states = outcomes.states[:1]
    elif start_states[0] == 0:
        start_states = start_states[:1]
    return np.bincount(start_states, minlength=state_count) / max(len(start_states), 1)


def _pop_discount(variables: VariablePool, settings: FileSettings) -> None:
    """Read γ and no other setting: in these libraries, `epsilon` is a tolerance and `policy` is a result."""
    for variable in variables.unused_variables:
        name = variable.field_name
        if get_setting_name(name, is_beta_gamma_alias=_is_in_unit_interval(variable.value)) == "gamma":
            settings.add_value(name, variable.value)
            variables.remove_variable(variable)


def _is_in_unit_interval(value: Any) -> bool:
    with suppress(TypeError, ValueError, OverflowError):
        UNIT_INTERVAL(np.asarray(value).item())
        return True
    return False


def _pop_terminal_rewards(variables: VariablePool, state_count: int) -> MatrixVariable | None:
    variable = variables.pop_first(TERMINAL_REWARD_NAMES, partial(has_length, length=state_count))
    if variable is None:
        return None
    rewards = convert_to_vector(variable, state_count)
    is_valid = abs(rewards) < MAX_MAGNITUDE
    if not is_valid.all():
        state = is_valid.argmin()
        raise BadInput(
            f"state {state}: the terminal reward {variable.name} must be a number under {MAX_MAGNITUDE:g}, "
            f"not {rewards[state]}"
        )
    return MatrixVariable(variable.name, rewards)


def _check_terminal_rewards(world: TabularWorld) -> None:
    if world.terminal_rewards is None:
        return
    is_unreachable_reward = ~world.nonterminal_mask & (world.terminal_rewards != 0)
    if is_unreachable_reward.any():
        state = is_unreachable_reward.argmax()
        raise BadInput(
            f"state {state} has no legal action, so its terminal reward is never received; "
            "set it to 0, or give the state an action that stays in it"
        )
