import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor, ImageSequence
from pytest import approx
from torch import nn

from reinforce_lab.command import replays
from reinforce_lab.command.replays import gif_names
from reinforce_lab.report import camera, gifs, panels

from by_hand import summed_returns
from helpers import SMALL, run_files, snapshot


def delays(path):
    with Image.open(path) as gif:
        return [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]


@pytest.fixture
def shows(monkeypatch):
    """What was filmed."""
    filmed, film = [], replays.film
    monkeypatch.setattr(replays, "film", lambda *a, **k: filmed.append(film(*a, **k)) or filmed[-1])
    return filmed


def test_replays_show_the_experiments_policies_in_real_time_from_the_same_starts(
    experiment, render, shows
):
    experiment("--seed 2 --num-seeds 1")
    trained = render(f"{SMALL} --seed 2 --replays 3 --output-dir fresh")
    assert [path.name for path in run_files()] == sorted(
        p.name for p in Path("fresh/runs").iterdir()
    )
    loaded = render("--replays 3 --policy", *map(str, reversed(run_files())))
    assert loaded.stdout == trained.stdout.replace("fresh", "output")
    assert loaded.stderr == ""
    steps = [[each.frames[-1].step for each in show.replays] for show in shows[:2]]
    assert f"vanilla: return {steps[0][2]} in {steps[0][2]} steps, fell" in loaded.stdout
    assert f"baseline: mean return {np.mean(steps[1]):g}" in loaded.stdout
    counts = {"vanilla": steps[0][0], "baseline": steps[1][0], "comparison": np.max(steps)}
    for name, count in counts.items():
        assert delays(f"output/cartpole_{name}.gif") == [20] * count + [1000]
    starts = [[each.frames[0].picture for each in show.replays] for show in shows[:2]]
    assert starts[0] == starts[1]
    assert len(set(starts[0])) == 3


def test_saved_runs_are_reused(experiment, render):
    experiment("--num-seeds 1")
    written = [path.stat().st_mtime_ns for path in run_files()]
    render(SMALL)
    assert [path.stat().st_mtime_ns for path in run_files()] == written


def test_the_strip_shows_the_first_replays_returns_and_baseline(render, shows):
    render(f"{SMALL} --methods constant")
    (show,), saved = shows, torch.load(run_files()[0])
    assert show.returns == approx(summed_returns([1] * show.replays[0].frames[-1].step, 0.99))
    assert show.values == approx(saved["baseline"]["mean_return.value"].item())

    def last_column_of_baseline(step):
        pixels = np.array(panels.strip(show, step))[30:]
        return np.flatnonzero((pixels == ImageColor.getrgb(show.colour)).all(2).any(0))[-1]

    last = len(show.returns) - 1
    assert last_column_of_baseline(5) == approx(60 + 410 * 5 / last, abs=2)


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        ("", "fell"),
        ("--max-episode-steps 3", "time limit"),
        ("--env toy_envs:Drawn-v0", "terminated"),
    ],
)
def test_an_episode_says_how_it_ended(render, shows, flags, ending):
    assert f"steps, {ending}\n" in render(f"{SMALL} --methods vanilla {flags}").stdout
    assert shows[0].replays[0].stopped(500) == (ending != "time limit")


def test_a_replay_turns_dropout_off(render, script):
    class Policy(script.Policy):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.net.append(nn.Dropout(1))  # in training, the first action is always the likeliest
            self.net[4].bias.data = torch.tensor([0, 1.0])

    script.Policy = Policy
    assert "mean return 3\n" in render(f"{SMALL} --env toy_envs:Drawn-v0 --greedy").stdout


def test_names_and_speed_follow_the_environment(render):
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods constant")
    assert delays("output/drawn_constant.gif") == [250, 250, 250, 1000]
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods constant --speed 2.5")
    assert delays("output/drawn_constant.gif") == [100, 100, 100, 1000]


def test_greedy_takes_the_likeliest_action(render):
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods vanilla")
    saved = torch.load(run_files()[0], weights_only=True)
    saved["policy"]["net.4.weight"].zero_()
    saved["policy"]["net.4.bias"].copy_(torch.tensor([0, 0.01]))
    saved["behaviour"] = {}  # these are no longer the weights that it describes
    torch.save(saved, "barely.pt")
    for seed in range(3):
        assert "return 3 in 3 steps" in render(f"--policy barely.pt --greedy --seed {seed}").stdout


def test_runs_of_one_method_get_their_file_stems(render):
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods vanilla")
    for name in "early.pt", "late $1.pt":
        shutil.copy(run_files()[0], name)
    render("--output-dir two --policy early.pt", "late $1.pt")
    names = {path.stem for path in Path("two").glob("*.gif")}
    assert names == {"drawn_early", "drawn_late__1", "drawn_comparison"}


def test_no_gif_overwrites_another():
    names = gif_names("mine:lab/Maze-v1", ["a", "A", "a", "comparison"])
    assert len({name.lower() for name in names}) == 5
    assert names[0] == "maze_comparison.gif"


def test_policies_that_do_not_fit_are_refused(experiment, render):
    for env in "CartPole-v1", "toy_envs:Drawn-v0":
        experiment(f"--env {env} --methods vanilla --num-seeds 1")
    before, files = snapshot(), [str(path) for path in run_files()]
    assert "cannot compare" in render("--policy", *files).stderr
    assert "do not fit" in render("--env Acrobot-v1 --policy", files[0]).stderr
    assert snapshot() == before


@pytest.mark.parametrize("fps", [1, 15, 30, 50, 60, 125])
@pytest.mark.parametrize("last_step", [7, 200, 1001])
def test_the_timeline_keeps_real_time_in_delays_that_browsers_honour(fps, last_step):
    steps, (*playing, hold) = gifs.timeline(last_step, gifs.first_stride(fps), fps)
    assert (steps[0], steps[-1], hold) == (0, last_step, 1000)
    assert sum(playing) == approx(1000 * last_step / fps, abs=5)
    assert all(delay >= 20 and delay % 10 == 0 for delay in playing)


def test_a_long_busy_replay_stays_small_and_keeps_its_speed(monkeypatch):
    def noise(step):
        return Image.fromarray(
            np.random.default_rng(step).integers(256, size=(20, 400), dtype="B")
        ).convert("RGB")

    monkeypatch.setattr(gifs, "MOST_BYTES", 30_000)
    Path("noise.gif").write_bytes(gifs.gif_of(noise, 100, 50))
    assert Path("noise.gif").stat().st_size < 30_000
    assert sum(delays("noise.gif")) == 3000


def test_a_long_episode_keeps_evenly_spaced_frames(render, shows, monkeypatch):
    monkeypatch.setattr(gifs, "MOST_FRAMES", 8)
    render(f"{SMALL} --env MountainCar-v0 --max-episode-steps 30 --methods vanilla")
    assert [frame.step for frame in shows[0].replays[0].frames] == [*range(0, 30, 4), 30]


def test_a_cart_that_leaves_the_track_did_not_fall(render, script):
    def make_env(*given, make=script.make_env):
        (env := make(*given)).unwrapped.x_threshold = 1e-3
        return env

    script.make_env = make_env
    assert "1 step, off the track\n" in render(f"{SMALL} --methods vanilla").stdout


def test_small_replays_show_one_moment_although_the_first_has_more_frames(render, monkeypatch):
    statuses, headed = [], panels.panel_with_header
    monkeypatch.setattr(camera, "TILE_FRAMES", 1)
    monkeypatch.setattr(
        panels, "panel_with_header", lambda *x: statuses.append(x[2].split()) or headed(*x)
    )
    render(f"{SMALL} --env MountainCar-v0 --max-episode-steps 42 --methods vanilla --replays 2")
    shown = {(int(words[1]), float(words[-1])) for words in statuses if "mean" in words}
    assert shown == {(step, -step) for step in (*range(0, 42, 4), 42)}  # each step costs 1


def test_a_flag_that_was_typed_counts_even_if_it_is_the_default(experiment, render):
    experiment("--env toy_envs:Drawn-v0 --methods vanilla --num-seeds 1")
    result = render("--env CartPole-v1 --gamma 0.99 --policy", str(run_files()[0]))
    assert "do not fit Policy for CartPole-v1" in result.stderr
    assert "Ignoring --gamma" in result.stderr
