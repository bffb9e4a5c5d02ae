"""How good is the critic while the policy is still improving on CartPole?"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
import tyro

from reinforce_lab import Episode, Recorder
from reinforce_lab.errors import StopTraining
from reinforce_lab.measure.variance import WindowVariance, gradient_of, trainable
from reinforce_with_baseline import Baseline, Settings, play_episode, train


class Quality(NamedTuple):
    variance_ratio: float  # with the critic ÷ without
    last_value: float  # of an episode's last step ÷ that of the mean step


def variance_under(baseline: Baseline, recorder: Recorder, episodes: list[Episode]) -> float:
    variance = WindowVariance(len(episodes))
    for episode in episodes:
        loss = recorder.estimator(baseline)([episode]).loss
        variance.add(gradient_of(loss, trainable(recorder.policy)))
    return variance.value


def quality_of(recorder: Recorder, count: int) -> Quality:
    actor = recorder.sampler.actor()
    episodes = [play_episode(recorder.env, actor) for _ in range(count)]
    with_critic = variance_under(recorder.baseline, recorder, episodes)
    without = variance_under(recorder.vanilla, recorder, episodes)
    values = [recorder.baseline(episode.states) for episode in episodes]
    last_values = torch.stack([each[-1] for each in values])
    return Quality(with_critic / without, float(last_values.mean() / torch.cat(values).mean()))


def main(seeds: int = 8, episodes: int = 500) -> None:
    """Freeze each run when its last 20 episodes first average 100, and print medians."""
    qualities = []

    def measure_when_due(recorder: Recorder) -> None:
        latest = recorder.curves["return"][-20:]
        if len(latest) == 20 and np.mean(latest) >= 100:
            qualities.append(quality_of(recorder, episodes))
            raise StopTraining

    for seed in range(seeds):
        with suppress(StopTraining):
            train(Settings(probe_episodes=0), "baseline", seed, measure_when_due)
    ratio, last = np.median(qualities, axis=0)
    print(f"variance ÷ vanilla's: {ratio:.2f}; value at the last step ÷ mean value: {last:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
