import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image
from pytest import approx

from reinforce_lab import figures, load_results
from reinforce_lab.command.spelling import read_kwargs
from reinforce_lab.errors import BadInput, RunFailed
from reinforce_with_baseline import evaluate, train

from helpers import SMALL, Player, csv_rows, run_files, small_settings, summary, tables, toy


@pytest.mark.parametrize("name", ["Count", "Reuses", "Integers"])
def test_every_step_keeps_its_own_float32_state(name):
    states = Player(toy(name)).play()[0].states
    assert (states.tolist(), states.dtype) == ([[0], [1], [2]], torch.float32)


def test_nested_observations_are_flattened_as_gymnasium_does():
    player = Player(toy("Nested"))
    assert player.play()[0].states[2].tolist() == [0, 0, 1, 0, 1, 0, 0.5, 0.5]
    space = player.env.observation_space
    for seen in (space.sample() for _ in range(5)):
        assert player.task.flatten(seen) == approx(gym.spaces.flatten(space, seen))


@pytest.mark.parametrize(("name", "starts"), [("Bandit", -1), ("Pair", [5, -1]), ("Switches", 0)])
def test_choices_count_from_their_start(name, starts):
    player = Player(toy(name))
    indices = np.concatenate([episode.actions for episode in player.play(30)])
    assert set(indices.flat) == ({0, 1} if name == "Switches" else {0, 1, 2})
    assert np.array_equal(np.squeeze(player.env.unwrapped.received), indices + starts)


def test_only_what_goes_to_the_environment_is_clipped():
    player = Player(toy("Aim", scaling="none"))
    player.policy.log_std.data.fill_(np.log(3))
    samples = np.concatenate([episode.actions for episode in player.play(300)])
    assert samples.std(axis=0) == approx(3, rel=0.2)
    assert np.array_equal(player.env.unwrapped.received, samples.clip(-1, 1)[:, :, None])


@pytest.mark.parametrize(("name", "best"), [("Bandit", -1), ("Aim", 0)])
def test_one_step_tasks_with_negative_rewards_are_learnt(name, best):
    run = train(toy(name, episodes=400, lr=0.01, batch_episodes=2), "constant", 0)
    first, last = run.curves["return"][:20].mean(), run.curves["return"][-50:].mean()
    assert best - last < (best - first) / 2
    assert name == "Bandit" or run.policy["log_std"].max() < 0


def test_an_environment_that_drops_its_seed_still_repeats_with_or_without_the_probe():
    first, again, other = (
        train(toy("CarelessDice", probe_episodes=probe), "baseline", seed).curves["return"].tolist()
        for probe, seed in [(0, 0), (3, 0), (0, 1)]
    )
    assert first == again != other
    assert len(set(first)) == 4


@pytest.mark.parametrize("own_make", [False, True])
def test_the_return_is_the_tasks_own_beneath_a_reward_wrapper(script, own_make):
    make = (lambda *_: gym.make("CartPole-v1")) if own_make else script.make_env
    script.make_env = lambda *given: gym.wrappers.TransformReward(make(*given), lambda r: -r)
    curves = script.train(small_settings(), "vanilla", 0).curves
    assert curves["return"].tolist() == curves["steps"].tolist()
    assert curves["advantage_mean"].max() < 0


def test_a_normalising_wrappers_statistics_reach_the_replay(render):
    render("--env toy_envs:Normalized-v0 --episodes 200 --methods baseline --replays 1")
    for seed in range(6):  # a fresh wrapper would show the first reading as zero, whichever it is
        result = render(f"--greedy --replays 1 --seed {seed} --policy", str(run_files()[0]))
        assert "mean return 5\n" in result.stdout


def test_no_second_environment_is_ever_open(experiment):
    assert experiment("--env toy_envs:OnlyOne-v0").returncode == 0
    assert "Reusing 4" in experiment("--env toy_envs:OnlyOne-v0 --resume").stderr


@pytest.mark.parametrize(("name", "steps"), [("Skip", 50), ("Timed", 200)])
def test_the_time_limit_lies_beneath_registered_wrappers_as_in_gymnasium(experiment, name, steps):
    assert experiment(f"--env toy_envs:{name}-v0 --methods vanilla").returncode == 0
    assert {row["steps"] for row in csv_rows()} == {str(steps)}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["is_slippery=False", "map_name=8x8"], {"is_slippery": False, "map_name": "8x8"}),
        (["a=true,b=1e-3,", "c=None"], {"a": True, "b": 0.001, "c": None}),
        (["size=(15,", "25)", "max-speed=-2"], {"size": (15, 25), "max_speed": -2}),
        (["name='a, b=c'", "path=my data/x.csv"], {"name": "a, b=c", "path": "my data/x.csv"}),
    ],
)
def test_keyword_arguments_get_their_types(typed, expected):
    assert read_kwargs(typed) == expected


def test_keyword_arguments_reach_the_constructor_and_the_replay(experiment, render):
    experiment("--env FrozenLake-v1 --env-kwargs is_slippery=False --env-kwargs map_name=8x8")
    assert summary()["config"]["env_kwargs"] == {"is_slippery": False, "map_name": "8x8"}
    assert torch.load(run_files()[0])["policy"]["net.0.weight"].shape[1] == 64
    render(f"{SMALL} --env toy_envs:Cue-v0 --env-kwargs pay=1e3 --methods constant")
    assert "000 in 5 steps" in render("--policy", str(run_files("constant*")[0])).stdout


def test_equal_returns_give_null_and_say_that_there_was_nothing_to_learn(drawing_experiment):
    result = drawing_experiment("--env toy_envs:Unpaid-v0")
    assert result.returncode == 0
    baseline = summary()["methods"]["baseline"]
    assert baseline["probe"][-1]["variance_ratio"]["per_seed"] == [None, None]
    assert baseline["solved_at"] == [None, None]
    assert b"nan" not in tables()[0] + result.stdout.encode()
    assert "nothing to learn from" in result.stdout


def test_a_missing_time_limit_is_announced(experiment):
    flags = "--env toy_envs:Endless-v0 --episodes 1 --methods vanilla --num-seeds 1"
    assert "end after 1000 steps" in experiment(flags).stderr
    assert csv_rows()[0]["steps"] == "1000"
    assert "no time limit" not in experiment(f"{flags} --max-episode-steps 7").stderr
    assert csv_rows()[0]["steps"] == "7"


def test_titles_and_thresholds_follow_the_environment(experiment):
    gym.register("lab/my_task-v2", "toy_envs:Count", reward_threshold=np.float32(0.5))
    experiment("--env lab/my_task-v2 --episodes 100 --probe-episodes 0")
    assert summary()["methods"]["vanilla"]["solved_at"] == [100, 100]
    figure = figures.returns(load_results("output"))
    assert figure.get_suptitle() == "lab/my_task-v2: return during training (2 seeds)"
    assert "solved (0.5)" in [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("Crashes", "episode 3: ZeroDivisionError", "return 1 / (self.episode - 3)"),
        ("Quits", "episode 3: sys.exit() was called", "return sys.exit()"),
        ("NanReward", "episode 3: the reward is not finite", None),
        ("NoReward", "episode 3: the reward must be one number, not None", None),
        ("InfObservation", "episode 3: the observation is not finite", None),
        ("Overflows", "episode 3: the loss is not finite", None),
        ("OldStep", "episode 1: the environment uses the old Gym interface", None),
        ("OldReset", "episode 1: the environment uses the old Gym interface", None),
        ("ResetWithoutInfo", "episode 1: the environment uses the old Gym interface", None),
    ],
)
def test_a_failed_run_exits_1_and_names_its_place(experiment, name, cause, line):
    result = experiment(f"--env toy_envs:{name}-v0 --seed 4")
    assert result.returncode == 1
    assert f"vanilla, seed 4, {cause}" in result.stderr
    assert line in result.stderr if line else "Traceback" not in result.stderr
    assert [path.name for path in Path("output").rglob("*")] == [".lock"]


@pytest.mark.parametrize("space", ["Discrete(3)", "Box(0, 9, (2,), np.uint8)", "MultiBinary(2)"])
def test_a_fraction_in_a_space_of_integers_is_not_cut_off(space):
    with pytest.raises(RunFailed, match=r"0\.5.* has a fraction"):
        train(toy("Fractions", env_kwargs={"space": space}), "vanilla", 0)


def test_runs_that_finished_before_a_failure_are_kept(experiment):
    result = experiment("--env toy_envs:Crashes-v0 --probe-episodes 0 --sweep episodes 2 3")
    assert result.returncode == 1
    assert len(list(Path("output/sweep_episodes/2/runs").iterdir())) == 4


def test_an_environment_that_ends_itself_late_is_not_cut_short():
    curves = train(toy("Day", episodes=2), "baseline", 0).curves
    assert (curves["steps"].tolist(), curves["return"].tolist()) == ([1440] * 2, [100] * 2)
    assert Player(small_settings(env="CliffWalking-v1")).task.step_limit == 1000  # ends by luck


def test_a_normalised_reward_in_the_entry_point_is_not_the_tasks_return():
    returns = train(toy("Scaled"), "vanilla", 0).curves["return"]
    assert 5 <= returns.min() <= returns.max() <= 6.001


def test_the_last_observation_may_be_none():
    assert train(toy("NoLast"), "baseline", 0).curves["steps"].tolist() == [3] * 4


def test_a_bad_part_of_an_observation_is_named():
    with pytest.raises(RunFailed, match=r"after step 2: observation\['pair'\]\[1\]\[1\] is nan"):
        train(toy("NanPart"), "vanilla", 0)
    with pytest.raises(BadInput, match=r"observation\['seen'\] cannot.*FilterObservation"):
        train(toy("Ragged"), "vanilla", 0)


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (spaces.Discrete(4), np.array([1, 0, 1, 0])),
        (spaces.MultiDiscrete([2, 2]), 1),
        (spaces.Tuple([spaces.Discrete(2)]), (1, 1)),
        (spaces.Tuple([spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (2,))]), ([0, 1], [1])),
    ],
    ids=str,
)
def test_an_observation_of_the_wrong_size_is_refused(space, observation):
    with pytest.raises(RunFailed, match="does not fit its space"):
        train(toy("Misfit", env_kwargs={"space": space, "observation": observation}), "vanilla", 0)


def test_an_environment_may_switch_torch_to_float64():
    run = train(toy("Double", episodes=300, hidden=64), "baseline", 0)
    assert evaluate(run, greedy=True).mean() == 5
    assert torch.get_default_dtype() == torch.float32


def test_an_environment_that_changes_the_folder_does_not_move_the_results(experiment, render):
    start = Path.cwd()
    for command in experiment, render:
        os.chdir(start)
        assert command(f"{SMALL} --env toy_envs:Mover-v0").returncode == 0
    assert {path.parent for path in start.rglob("*.*") if path.suffix in (".json", ".gif")} == {
        start / "output"
    }


def test_replays_do_not_force_the_dummy_video_driver(render, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    render(f"{SMALL} --env toy_envs:Dark-v0 --methods vanilla")
    assert min(Image.open("output/dark_vanilla.gif").convert("RGB").getpixel((240, 200))) > 240


@pytest.mark.parametrize(
    ("wrapper", "is_named"),
    [(gym.wrappers.NormalizeObservation, False), (gym.wrappers.NormalizeReward, True)],
)
def test_the_scene_names_the_pole_angle_only_where_the_reading_is_one(script, wrapper, is_named):
    make = script.make_env
    script.make_env = lambda *given: wrapper(make(*given))
    assert ("angle" in script.train(small_settings(), "baseline", 0).scene) == is_named
