"""The benchmarked jobs as they are usually written with other tools, in 64-bit floats by default."""

import ctypes
import math
import subprocess
import tempfile
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numba
import numpy as np
import quantecon
from scipy import sparse

EPISODE_LENGTH = 20
CELL_COUNT = 400
START_CELL = 189


def train_with_gymnasium(step_count):
    """Run tabular Q-learning on MountainCar-v0, with the assignment's table size, α and γ."""
    env = gymnasium.make("MountainCar-v0")
    q = np.zeros((20, 20, 3))
    rng = np.random.default_rng(0)
    low = env.observation_space.low
    high = env.observation_space.high

    def discretize_observation(observation):
        return tuple(np.rint((observation - low) / (high - low) * 19).astype(int))

    state = discretize_observation(env.reset(seed=0)[0])
    for _ in range(step_count):
        action = int(rng.integers(3)) if rng.random() < 0.1 else int(np.argmax(q[state]))
        observation, reward, terminated, truncated, _ = env.step(action)
        next_state = discretize_observation(observation)
        q[state][action] += 0.1 * (reward + 0.95 * np.max(q[next_state]) - q[state][action])
        state = discretize_observation(env.reset()[0]) if terminated or truncated else next_state


@numba.njit(error_model="numpy")
def train_with_numba(rng, episodes):
    """Run only the assignment: every constant is folded, and no curve, count or history is kept."""
    q = np.zeros((20, 20, 2))
    for _ in range(episodes):
        x = -0.5
        xdot = 0.0
        i = 9
        j = 9
        for _ in range(EPISODE_LENGTH):
            action = 1 if rng.random() < 1 / (1 + math.exp(q[i, j, 0] - q[i, j, 1])) else 0
            next_xdot = xdot + 0.05 * (-29.4 * math.cos(3 * x) + (2 * action - 1) * 10.0 - 0.5 * xdot)
            x = min(max(x + 0.05 * xdot, -1.5), 0.5)
            xdot = min(max(next_xdot, -5.0), 5.0)
            next_i = math.ceil((x + 1.5) / 2 * 19 - 0.5)
            next_j = math.ceil((xdot + 5) / 10 * 19 - 0.5)
            next_value = max(q[next_i, next_j, 0], q[next_i, next_j, 1])
            q[i, j, action] = 0.9 * q[i, j, action] + 0.1 * (x + 0.95 * next_value)
            i = next_i
            j = next_j
    return q


def compile_c_trainer(seed, episodes):
    """Compile assignment.c with gcc, and return a function that trains with it."""
    source_path = Path(__file__).with_name("assignment.c")
    with tempfile.TemporaryDirectory() as directory:
        library_path = f"{directory}/assignment.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["gcc", *flags, source_path, "-o", library_path, "-lm"], check=True)
        train = ctypes.CDLL(library_path).train
    train.argtypes = (np.ctypeslib.ndpointer(np.float64), ctypes.c_long, ctypes.c_uint64)
    return lambda: train(np.zeros((20, 20, 2)), episodes, seed)


def _step_car(array_module, x, xdot, action):
    """Return the next x, ẋ and cell, computed with NumPy or with jax.numpy."""
    acceleration = -29.4 * array_module.cos(3 * x) + (2 * action - 1) * 10.0 - 0.5 * xdot
    next_x = array_module.clip(x + 0.05 * xdot, -1.5, 0.5)
    next_xdot = array_module.clip(xdot + 0.05 * acceleration, -5, 5)
    i = array_module.ceil((next_x + 1.5) / 2 * 19 - 0.5)
    j = array_module.ceil((next_xdot + 5) / 10 * 19 - 0.5)
    return next_x, next_xdot, (i * 20 + j).astype(int)


def train_batch_with_numpy(seed_count, episodes):
    """Train every seed at once. `q` is flat, and `rows` holds the offset of each seed's current row."""
    rng = np.random.default_rng(0)
    q = np.zeros(seed_count * 2 * CELL_COUNT)
    table_offsets = np.arange(seed_count) * 2 * CELL_COUNT
    for _ in range(episodes):
        x = np.full(seed_count, -0.5)
        xdot = np.zeros(seed_count)
        rows = table_offsets + 2 * START_CELL
        for uniform_samples in rng.random((EPISODE_LENGTH, seed_count)):
            actions = (uniform_samples < 1 / (1 + np.exp(q[rows] - q[rows + 1]))).astype(int)
            x, xdot, cells = _step_car(np, x, xdot, actions)
            next_rows = table_offsets + 2 * cells
            next_values = np.maximum(q[next_rows], q[next_rows + 1])
            q[rows + actions] = 0.9 * q[rows + actions] + 0.1 * (x + 0.95 * next_values)
            rows = next_rows


def create_jax_trainer(seed_count, episodes, use_float64):
    """Return a function that trains every seed, jitted and vmapped."""

    def run_step(carry, uniform_sample):
        q, x, xdot, cell = carry
        action = (uniform_sample < jax.nn.sigmoid(q[cell, 1] - q[cell, 0])).astype(int)
        x, xdot, next_cell = _step_car(jnp, x, xdot, action)
        new_value = 0.9 * q[cell, action] + 0.1 * (x + 0.95 * q[next_cell].max())
        return (q.at[cell, action].set(new_value), x, xdot, next_cell), None

    def run_episode(q, key):
        uniform_samples = jax.random.uniform(key, (EPISODE_LENGTH,))
        final_carry, _ = jax.lax.scan(run_step, (q, -0.5, 0.0, START_CELL), uniform_samples)
        return final_carry[0], None

    def train_seed(key):
        q, _ = jax.lax.scan(run_episode, jnp.zeros((CELL_COUNT, 2)), jax.random.split(key, episodes))
        return q

    train_seeds = jax.jit(jax.vmap(train_seed))

    def train_and_wait():
        with jax.enable_x64(use_float64):
            train_seeds(jax.random.split(jax.random.key(0), seed_count)).block_until_ready()

    return train_and_wait


def create_quantecon_problem(model, gamma):
    """Convert a deterministic model to QuantEcon's sparse state-action form."""
    pair_count = model.state_count * model.action_count
    transitions = sparse.csr_matrix(
        (model.probabilities, model.next_states.astype(np.int32), model.offsets.astype(np.int32)),
        shape=(pair_count, model.state_count),
    )
    states, actions = np.divmod(np.arange(pair_count), model.action_count)
    return quantecon.markov.DiscreteDP(model.rewards, transitions, gamma, states, actions)
