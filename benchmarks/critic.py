"""How good is the critic while the policy is still improving on CartPole?"""

from contextlib import suppress

import numpy as np
import torch
import tyro

from reinforce_lab.measure.recorder import Recorder
from reinforce_lab.measure.variance import gradient_of, variance_of
from reinforce_lab.store.identity import Enough
from reinforce_with_baseline import Settings, play_episode, train


def main(seeds: int = 8, episodes: int = 500) -> None:
    """Freeze each run when its last 20 episodes first average 100, and print medians."""
    rows = []

    def measure(recorder: Recorder) -> None:
        if len(latest := recorder.curves["return"][-20:]) < 20 or np.mean(latest) < 100:
            return
        recorder.actor.refresh()
        batch = [play_episode(recorder.env, recorder.actor) for _ in range(episodes)]
        with_it, without = (
            variance_of(gradient_of(estimator([each]).loss, recorder.weights) for each in batch)
            for estimator in map(recorder.estimator, (recorder.baseline, recorder.vanilla))
        )
        values = [recorder.baseline(each.states) for each in batch]
        last = torch.stack([each[-1] for each in values]).mean() / torch.cat(values).mean()
        rows.append([with_it / without, last.item()])
        raise Enough

    for seed in range(seeds):
        with suppress(Enough):
            train(Settings(probe_episodes=0), "baseline", seed, measure)
    ratio, last = np.median(rows, axis=0)
    print(f"variance ÷ vanilla's: {ratio:.2f}; value at the last step ÷ mean value: {last:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
