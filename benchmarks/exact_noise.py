"""The exact noise of several estimators on AddUp-v0, from a list of every possible episode.

The noise is one episode's variance ÷ the squared length of the mean gradient, as in the audit.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
import tyro
from gymnasium.spaces import flatten
from scipy.stats import binom
from torch import nn

from reinforce_lab.measure.variance import gradient_of, trainable
from reinforce_lab.play.tasks import AddUp
from reinforce_with_baseline import Settings, networks, train

GROUP = 8
State = tuple[int, int, int]  # the prompt's number, the sum so far, and the tokens so far


class Outcome(NamedTuple):
    """One of the episodes that can happen."""

    chance: float
    reward: float
    states: list[State]
    scores: np.ndarray  # ∇ log π of each step, in rows


def every_answer() -> list[tuple[int, ...]]:
    answers = list(product((1, 2), repeat=AddUp.MOST_TOKENS))  # these run into the limit
    for count in range(AddUp.MOST_TOKENS):
        answers += [(*tokens, AddUp.END) for tokens in product((1, 2), repeat=count)]
    return answers


def outcome_of(policy: nn.Module, prompt: int, answer: tuple[int, ...]) -> Outcome:
    states = [(prompt, sum(answer[:count]), count) for count in range(len(answer))]
    one_hot = np.array([flatten(AddUp.observation_space, np.array(each)) for each in states])
    log_probs = policy(torch.tensor(one_hot).float()).log_prob(torch.tensor(answer))
    is_right = answer[-1] == AddUp.END and sum(answer) == AddUp.PROMPTS[prompt]
    return Outcome(
        chance=log_probs.sum().exp().item() / len(AddUp.PROMPTS),
        reward=float(is_right),
        states=states,
        scores=np.array([gradient_of(each, trainable(policy)) for each in log_probs], float),
    )


def every_outcome(policy: nn.Module) -> list[Outcome]:
    pairs = product(range(len(AddUp.PROMPTS)), every_answer())
    return [outcome_of(policy, prompt, answer) for prompt, answer in pairs]


def moments(outcomes: list[Outcome], vectors: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The mean and the variance of a vector, given that one of these outcomes happens."""
    chances = [outcome.chance for outcome in outcomes]
    mean = np.average(vectors, axis=0, weights=chances)
    squared_distances = np.square(vectors - mean).sum(axis=1)
    return mean, float(np.average(squared_distances, weights=chances))


def mean_rewards(outcomes: list[Outcome], weight_of: Callable) -> dict[State, float]:
    """In each state, the mean of the reward to come, with each step weighed by its ∇ log π."""
    rewards: dict[State, float] = defaultdict(float)
    weights: dict[State, float] = defaultdict(float)
    for outcome in outcomes:
        for state, score in zip(outcome.states, outcome.scores, strict=True):
            weight = outcome.chance * weight_of(score)
            rewards[state] += weight * outcome.reward
            weights[state] += weight
    return {state: rewards[state] / weights[state] for state in weights}


def noise_with_baseline(outcomes: list[Outcome], baseline: dict[State, float]) -> float:
    gradients = []
    for outcome in outcomes:
        advantages = [outcome.reward - baseline[state] for state in outcome.states]
        gradients.append(advantages @ outcome.scores)
    mean, variance = moments(outcomes, gradients)
    return variance / float(mean @ mean)


def rloo(reward: float, right: int) -> float:
    """An answer's weight, in a group with this many right answers."""
    return reward - (right - reward) / (GROUP - 1)


def grpo(reward: float, right: int) -> float:
    rewards = np.arange(GROUP) < right
    sd = rewards.std(ddof=1)
    return float((reward - rewards.mean()) / sd) if sd else 0.0


def noise_in_groups(outcomes: list[Outcome], weight_of: Callable[[float, int], float]) -> float:
    """Given the prompt and the number of right answers, a group's answers are independent."""
    mean_of_sums = np.zeros(outcomes[0].scores.shape[1])
    mean_square = 0.0
    for prompt in range(len(AddUp.PROMPTS)):
        its_own = [each for each in outcomes if each.states[0][0] == prompt]
        success = len(AddUp.PROMPTS) * sum(each.chance * each.reward for each in its_own)
        by_reward = {}
        for reward in (0, 1):
            alike = [each for each in its_own if each.reward == reward]
            by_reward[reward] = moments(alike, [each.scores.sum(axis=0) for each in alike])

        for right in range(GROUP + 1):
            its_mean = np.zeros_like(mean_of_sums)
            its_variance = 0.0
            for reward, count in ((0, GROUP - right), (1, right)):
                mean, variance = by_reward[reward]
                its_mean += count * weight_of(reward, right) * mean
                its_variance += count * weight_of(reward, right) ** 2 * variance
            its_chance = binom.pmf(right, GROUP, success) / len(AddUp.PROMPTS)
            mean_of_sums += its_chance * its_mean
            mean_square += its_chance * (its_variance + its_mean @ its_mean)
    square_of_mean = float(mean_of_sums @ mean_of_sums)
    return GROUP * (mean_square - square_of_mean) / square_of_mean


def noises(outcomes: list[Outcome]) -> dict[str, float]:
    true_values = mean_rewards(outcomes, lambda score: 1)
    weighted_values = mean_rewards(outcomes, lambda score: score @ score)
    return {
        "no baseline": noise_with_baseline(outcomes, dict.fromkeys(true_values, 0.0)),
        "the true value": noise_with_baseline(outcomes, true_values),
        "the best baseline": noise_with_baseline(outcomes, weighted_values),
        "rloo": noise_in_groups(outcomes, rloo),
        "grpo": noise_in_groups(outcomes, grpo),
    }


def wrong_to_right(outcomes: list[Outcome]) -> float:
    """The mean ‖∇ log π‖² of a wrong answer ÷ that of a right one."""
    means = []
    for reward in (0, 1):
        alike = [each for each in outcomes if each.reward == reward]
        squares = [np.square(each.scores.sum(axis=0)).sum() for each in alike]
        means.append(np.average(squares, weights=[each.chance for each in alike]))
    return float(means[0] / means[1])


def main(seeds: int = 3, episodes: tuple[int, ...] = (640, 1600, 3200)) -> None:
    """Print the table in docs/estimators.md, for policies that `rloo` has trained."""
    rows = []
    for count, seed in product(episodes, range(seeds)):
        settings = Settings(
            env="AddUp-v0", gamma=1, episodes=count, batch_episodes=32, group_size=GROUP
        )
        policy, _ = networks(train(settings, "rloo", seed))
        outcomes = every_outcome(policy)
        success = sum(each.chance * each.reward for each in outcomes)
        row = {"episodes": f"{count:,}", "seed": str(seed), "success": f"{success:.2f}"}
        row |= {name: f"{noise:.0f}" for name, noise in noises(outcomes).items()}
        row["‖∇ log π‖², wrong ÷ right"] = f"{wrong_to_right(outcomes):.1f}"
        rows.append(row)
    print("|", " | ".join(rows[0]), "|")
    print("|---" * len(rows[0]) + "|")
    for row in rows:
        print("|", " | ".join(row.values()), "|")


if __name__ == "__main__":
    tyro.cli(main)
