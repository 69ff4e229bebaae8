"""Jack's car rental, from Sutton and Barto, Reinforcement Learning: An Introduction, example 4.2."""

import math
from functools import cache

CARS = 20
MOST_MOVED = 5
RENT = 10
MOVE_COST = 2
REQUESTS_1 = 3
REQUESTS_2 = 4
RETURNS_1 = 3
RETURNS_2 = 2

gamma = 0.9
steps = 30
policy = "0"
parts = ("first lot", "second lot")
note = "An action is the number of cars moved from the first lot to the second."
start = (CARS // 2, CARS // 2)
State = tuple[int, int]


def compute_poisson_probabilities(mean: float, max_count: int) -> list[float]:
    """Return the probability of each count from 0 to `max_count`. The last includes the upper tail."""
    probabilities = [math.exp(-mean) * mean**count / math.factorial(count) for count in range(max_count)]
    tail_probability = max(1 - sum(probabilities), 0)
    return [*probabilities, tail_probability]


@cache
def compute_lot_outcomes(
    car_count: int, mean_requests: float, mean_returns: float
) -> list[tuple[float, int, float]]:
    """Return one lot's outcomes for one day, as (probability, next car count, expected rent given that)."""
    probabilities = [0.0] * (CARS + 1)
    weighted_rents = [0.0] * (CARS + 1)
    for rental_count, rental_probability in enumerate(
        compute_poisson_probabilities(mean_requests, car_count)
    ):
        remaining_count = car_count - rental_count
        return_probabilities = compute_poisson_probabilities(mean_returns, CARS - remaining_count)
        for next_count, return_probability in enumerate(return_probabilities, remaining_count):
            probability = rental_probability * return_probability
            probabilities[next_count] += probability
            weighted_rents[next_count] += probability * RENT * rental_count
    return [
        (probability, next_count, weighted_rents[next_count] / probability)
        for next_count, probability in enumerate(probabilities)
        if probability
    ]


def actions(state: State) -> range:
    first_count, second_count = state
    return range(-min(second_count, MOST_MOVED), min(first_count, MOST_MOVED) + 1)


def outcomes(state: State, moved_count: int) -> list[tuple[float, State, float]]:
    first_outcomes = compute_lot_outcomes(min(state[0] - moved_count, CARS), REQUESTS_1, RETURNS_1)
    second_outcomes = compute_lot_outcomes(min(state[1] + moved_count, CARS), REQUESTS_2, RETURNS_2)
    cost = MOVE_COST * abs(moved_count)
    return [
        (first_probability * second_probability, (first_count, second_count), first_rent + second_rent - cost)
        for first_probability, first_count, first_rent in first_outcomes
        for second_probability, second_count, second_rent in second_outcomes
    ]
