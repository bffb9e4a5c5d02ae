import shutil
from pathlib import Path

from reinforce_lab import gifs
from render_cartpole_baseline import gif_names

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from pytest import approx

from conftest import SMALL, run_files, snapshot


def delays(path):
    with Image.open(path) as gif:
        return [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]


def first_scene(path):
    with Image.open(path) as gif:
        return np.array(gif.convert("L"))[gifs.HEADER_HEIGHT :] < 220


def test_replays_show_the_experiments_policies_in_real_time_from_one_start(experiment, render):
    experiment("--seed 2 --num-seeds 1")
    trained = render(f"{SMALL} --seed 2 --output-dir fresh")
    assert [path.read_bytes() for path in run_files()] == [
        Path("fresh/runs", path.name).read_bytes() for path in run_files()
    ]
    loaded = render("--policy", *map(str, reversed(run_files())))
    assert loaded.stdout == trained.stdout.replace("fresh", "output")
    assert loaded.stderr == ""
    steps = [int(line.split()[2]) for line in trained.stdout.splitlines()[:2]]
    for name, count in zip(
        ["vanilla", "baseline", "comparison"], [*steps, max(steps)], strict=True
    ):
        assert delays(f"output/cartpole_{name}.gif") == [20] * count + [1000]
    vanilla, baseline = (first_scene(f"output/cartpole_{n}.gif") for n in ("vanilla", "baseline"))
    assert (vanilla != baseline).sum() < 20  # each has its own palette


def test_names_and_speed_follow_the_environment(render):
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods constant")
    assert delays("output/drawn_constant.gif") == [250, 250, 250, 1000]


def test_greedy_takes_the_likeliest_action(render):
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods vanilla")
    saved = torch.load(run_files()[0], weights_only=True)
    saved["policy"]["net.4.weight"].zero_()
    saved["policy"]["net.4.bias"].copy_(torch.tensor([0, 0.01]))
    torch.save(saved, "barely.pt")
    for seed in range(3):
        assert "return 3 in 3 steps" in render(f"--policy barely.pt --greedy --seed {seed}").stdout


def test_runs_of_one_method_get_their_file_stems(render):
    render(f"{SMALL} --env toy_envs:Drawn-v0 --methods vanilla")
    for name in "early.pt", "late $1.pt":
        shutil.copy(run_files()[0], name)
    render("--output-dir two --policy early.pt", "late $1.pt")
    names = {path.stem for path in Path("two").iterdir()}
    assert names == {"drawn_early", "drawn_late__1", "drawn_comparison"}


def test_no_gif_overwrites_another():
    names = gif_names("mine:lab/Maze-v1", ["a", "A", "a", "comparison"])
    assert len({name.lower() for name in names}) == 5
    assert names[-1] == "maze_comparison.gif"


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
    steps, (*playing, hold) = gifs.timeline(last_step, 1, fps)
    assert (steps[0], steps[-1], hold) == (0, last_step, 1000)
    assert sum(playing) == approx(1000 * last_step / fps, abs=5)
    assert all(delay >= 20 and delay % 10 == 0 for delay in playing)


def test_a_long_busy_replay_stays_small_and_keeps_its_speed(monkeypatch):
    monkeypatch.setattr(gifs, "MOST_BYTES", 30_000)
    monkeypatch.setattr(gifs, "MOST_FRAMES", 32)
    replay, rng = gifs.Replay("noise", "black", 50), np.random.default_rng(0)
    for step in range(101):
        if replay.wants(step):
            replay.add(step, step, rng.integers(256, size=(20, 400, 3)))
    assert [frame.step for frame in replay.frames] == list(range(0, 101, 4))
    gifs.write_gif(Path("noise.gif"), [replay])
    assert Path("noise.gif").stat().st_size < 30_000
    assert sum(delays("noise.gif")) == 3000
