import csv
import json
from pathlib import Path

import pytest
import torch

import reinforce_with_baseline as script
from reinforce_lab.measure.run import Run, as_arrays
from reinforce_lab.plain_values import plain
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.scaling import update_standardizers

ROOT = Path(__file__).parent.parent
SCRIPT = ROOT / "reinforce_with_baseline.py"
SMALL = "--episodes 4 --hidden 8 --value-hidden 8 --probe-episodes 2"


def small_settings(**changes):
    small = {"episodes": 4, "hidden": 8, "value_hidden": 8, "probe_episodes": 2}
    return script.Settings(**small | changes)


def toy(name, **changes):
    return small_settings(env=f"toy_envs:{name}-v0", **changes)


class Player:
    """With the policy that `train` starts from, or with one whose actions depend on the state."""

    def __init__(self, settings, seed=0, opinionated=False):
        self.env = FlatEnv(script.make_env(settings, seed), seed, settings.rollout)
        self.task, self.policy = self.env.task, script.Policy(self.env.task, settings)
        if opinionated:
            last = script.lab.linear_layers(self.policy)[-1]
            last.weight.data /= last.weight.abs().max()
            other = FlatEnv(script.make_env(settings, 9), 9, "torch")
            actor = Sampler(self.policy, other).actor()
            update_standardizers(
                [self.policy], [script.play_episode(other, actor) for _ in range(2)]
            )
        self.sampler = Sampler(self.policy, self.env)
        with isolated(0):  # as in training
            self.actor = self.sampler.actor()

    def play(self, count=1):
        with isolated(0):
            self.sampler.actor()  # the weights may have changed
        return [script.play_episode(self.env, self.actor) for _ in range(count)]


def episodes_paying(*rewards):
    return [Episode(torch.zeros(len(r), 4), torch.zeros(len(r)), list(r)) for r in rewards]


def made_up_run(method, seed, returns, steps=None, ratios=(), window=2, **curves):
    count = len(returns)
    given = {
        "return": returns,
        "steps": steps or [10] * count,
        "advantage_mean": [0] * count,
        "advantage_std": [1] * count,
        "update_episode": range(1, count + 1),
        "loss": [0] * count,
        "grad_variance": [1] * (count - 1),
        "loss_variance": [1] * (count - 1),
    }
    arrays = as_arrays(given | curves)
    probes = [
        {"episode": index * count // (len(ratios) - 1), "variance_ratio": ratio}
        for index, ratio in enumerate(ratios)
    ]
    settings = plain(script.Settings(episodes=count, window=window))
    return Run(method, seed, settings, arrays, probes)


def summary(folder="output", name="summary.json"):
    return json.loads(Path(folder, name).read_text(), parse_constant=pytest.fail)


def csv_rows(path="output/episodes.csv"):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def tables(folder="output"):
    return [Path(folder, name).read_bytes() for name in ("episodes.csv", "summary.json")]


def snapshot(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def run_files(pattern="*"):
    return sorted(Path("output/runs").glob(f"{pattern}.pt"))
