"""Blackjack with an infinite deck: Sutton and Barto, Reinforcement Learning: An Introduction, example 5.1."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

DEALER_STICKS = 17

gamma = 1
episodes = 100_000
alpha = "1/n"
parts = ("player's sum", "dealer's card (1 is an ace)", "usable ace?")
note = "A state is your sum, the dealer's card (1 is an ace), and 1 if you hold an ace that counts 11."
goal = "win"
policies = {"stick-on-20": lambda state: "stick" if state[0] >= 20 else "hit"}
CARD_PROBABILITIES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
Hand = tuple[int, int]
"""The sum of the cards, and 1 if that sum counts an ace as 11."""
State = tuple[int, int, int]


def add_card(hand: Hand, card: int) -> Hand:
    total, usable_ace = hand
    hard_total = total - 10 * usable_ace + card
    if (usable_ace or card == 1) and hard_total <= 11:
        return hard_total + 10, 1
    return hard_total, 0


@cache
def compute_final_hands(hand: Hand, min_total: int) -> dict[Hand, float]:
    """Return the probability of each final hand, if cards are added until `hand` reaches `min_total`."""
    total, _ = hand
    if total >= min_total:
        return {hand: 1.0}
    probabilities = defaultdict[Hand, float](float)
    for card, card_probability in CARD_PROBABILITIES.items():
        for final_hand, probability in compute_final_hands(add_card(hand, card), min_total).items():
            probabilities[final_hand] += card_probability * probability
    return probabilities


def compare_totals(player_total: int, dealer_total: int) -> tuple[str, int]:
    """Return the terminal state and the reward after both sides have stuck."""
    if dealer_total > 21 or player_total > dealer_total:
        return "win", 1
    if player_total < dealer_total:
        return "lose", -1
    return "draw", 0


start = {
    (total, dealer_card, usable_ace): hand_probability * card_probability
    for (total, usable_ace), hand_probability in compute_final_hands((0, 0), 12).items()
    for dealer_card, card_probability in CARD_PROBABILITIES.items()
}


def actions(state: State | str) -> list[str]:
    return [] if isinstance(state, str) else ["hit", "stick"]


def outcomes(state: State, action: str) -> Iterator[tuple[float, State | str, float]]:
    total, dealer_card, usable_ace = state
    probabilities = defaultdict[tuple[State | str, float], float](float)
    if action == "hit":
        for card, probability in CARD_PROBABILITIES.items():
            next_total, next_usable_ace = add_card((total, usable_ace), card)
            if next_total > 21:
                probabilities["lose", -1] += probability
            else:
                probabilities[(next_total, dealer_card, next_usable_ace), 0] += probability
    else:
        dealer_hand = add_card((0, 0), dealer_card)
        for (dealer_total, _), probability in compute_final_hands(dealer_hand, DEALER_STICKS).items():
            probabilities[compare_totals(total, dealer_total)] += probability
    for (next_state, reward), probability in probabilities.items():
        yield probability, next_state, reward
