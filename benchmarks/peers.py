"""Training, parameter sweeps and planning, compared with other tools in the same process."""

from functools import partial

import numpy as np

from benchmarks import peer_implementations
from benchmarks.harness import print_result, time_interleaved
from benchmarks.peer_implementations import EPISODE_LENGTH
from hillcar_tui import start, sweep
from tests.support import create_trained_run

SEED = 4242
EPISODES = 10_000
GYMNASIUM_STEPS = 10_000
OTHER_METHODS = ("sarsa", "expected-sarsa", "double-q", "td", "direct-evaluation")
SWEEP_SEED_COUNT = 1000
PEER_SWEEP_EPISODES = 1000
"""The peers' rate does not depend on the episode count, so they run a tenth of it."""
GAMMA = 0.95
TOLERANCE = 1e-9


def report_training():
    train = partial(create_trained_run, seed=SEED)
    times = time_interleaved(
        {
            "hillcar": train,
            "specialised": lambda: peer_implementations.train_with_numba(
                np.random.default_rng(SEED), EPISODES
            ),
            "C": peer_implementations.compile_c_trainer(SEED, EPISODES),
            "Gymnasium": partial(peer_implementations.train_with_gymnasium, GYMNASIUM_STEPS),
            **{method: partial(train, method=method) for method in OTHER_METHODS},
        },
        rounds=25,
    )
    step_counts = dict.fromkeys(("hillcar", "specialised", "C"), EPISODES * EPISODE_LENGTH)
    step_counts["Gymnasium"] = GYMNASIUM_STEPS
    rates = {name: step_count / times[name] / 1e6 for name, step_count in step_counts.items()}
    print_result("the assignment, from start() to trained", times["hillcar"] * 1e3, "ms")
    for name, rate in rates.items():
        print_result(f"Q-learning: {name}", rate, "M steps/s")
    for name, target in (("Gymnasium", 250), ("specialised", 0.8), ("C", 0.8)):
        print_result(f"  hillcar against {name}", rates["hillcar"] / rates[name], "times", at_least=target)
    for method in OTHER_METHODS:
        ratio = times[method] / times["hillcar"]
        print_result(f"  time of {method} against Q-learning", ratio, "times", at_most=2)

    times = time_interleaved({count: partial(train, episodes=count) for count in (100_000, 1_000_000)}, 2)
    print_result("  time of 1,000,000 episodes against 100,000", times[1_000_000] / times[100_000], "times")


def report_sweeps():
    peer_size = (SWEEP_SEED_COUNT, PEER_SWEEP_EPISODES)
    times = time_interleaved(
        {
            "hillcar": partial(sweep, seeds=SWEEP_SEED_COUNT),
            "JAX": peer_implementations.create_jax_trainer(*peer_size, use_float64=True),
            "NumPy": partial(peer_implementations.train_batch_with_numpy, *peer_size),
            "JAX, 32-bit": peer_implementations.create_jax_trainer(*peer_size, use_float64=False),
        },
        rounds=3,
    )
    rates = {}
    for name, seconds in times.items():
        episodes = EPISODES if name == "hillcar" else PEER_SWEEP_EPISODES
        rates[name] = SWEEP_SEED_COUNT * episodes * EPISODE_LENGTH / seconds / 1e6
        print_result(f"1,000 seeds: {name}", rates[name], "M steps/s")
    speedup = rates["hillcar"] / max(rates["JAX"], rates["NumPy"])
    print_result("  hillcar against the faster of JAX and NumPy", speedup, "times", at_least=8)
    print_result("  hillcar against 32-bit JAX", rates["hillcar"] / rates["JAX, 32-bit"], "times")


def report_planning(bins, rounds):
    """QuantEcon's policy iteration is omitted, since it cycles on this model's ties until its limit."""
    model = start(bins=bins).world.model
    problem = peer_implementations.create_quantecon_problem(model, GAMMA)
    epsilon = TOLERANCE * 2 * GAMMA / (1 - GAMMA)  # QuantEcon converts this back to TOLERANCE.
    solve = partial(problem.solve, v_init=np.zeros(model.state_count), epsilon=epsilon, max_iter=10_000)
    plan = partial(create_trained_run, method="value-iteration", bins=bins, tolerance=TOLERANCE)

    run = plan()
    peer_result = solve("vi")
    assert run.episodes == peer_result.num_iter
    assert np.allclose(run.tables.values, peer_result.v, atol=1e-12)

    times = time_interleaved(
        {
            "hillcar's value iteration": lambda: plan().tables,
            "QuantEcon value iteration": partial(solve, "vi"),
            "QuantEcon modified policy iteration": partial(solve, "mpi"),
        },
        rounds,
    )
    for name, seconds in times.items():
        print_result(f"{bins}: {name}", seconds * 1e3, "ms")
    hillcar_seconds, *peer_times = times.values()
    print_result(
        "  hillcar against its value iteration", peer_times[0] / hillcar_seconds, "times", at_least=4
    )
    print_result("  hillcar against its fastest", min(peer_times) / hillcar_seconds, "times", at_least=2)


def main():
    report_training()
    report_sweeps()
    report_planning("150x100", rounds=25)
    report_planning("600x400", rounds=4)
