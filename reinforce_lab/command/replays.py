"""Get the policies that the render command shows, and film them."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import parse_env_id

from reinforce_lab.command.planning import plan_run
from reinforce_lab.errors import BadInput, describe, failures_at, passed_through_users_code
from reinforce_lab.measure.run import REFERENCE, Algorithm, Run
from reinforce_lab.measure.trained import reopened, trained
from reinforce_lab.notes import say, say_once
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.environments import return_recorder
from reinforce_lab.report import gifs, panels
from reinforce_lab.report.panels import Frame, Replay, Show
from reinforce_lab.report.pictures import Pixels, picture_of
from reinforce_lab.settings import flag, plain, restore
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.run_files import UnreadableRun, load_run

FALLBACK_FPS = 30
TILE_FRAMES = 480  # that a policy's small replays share, as an environment takes long to draw one
OF_THE_TASK = ("env", "env_kwargs", "max_episode_steps")  # the flags that --policy heeds


def load_policy(algorithm: Algorithm, path: Path, flags: Any) -> Run:
    """A saved run, under the settings that it was trained with."""
    defaults = vars(algorithm.settings_type())
    given = {name: value for name, value in vars(flags).items() if value != defaults[name]}
    if ignored := [flag(name) for name in given if name not in OF_THE_TASK]:
        say_once(f"Ignoring {', '.join(ignored)}: --policy replays runs as they were trained.")
    try:
        run, method = load_run(path), REFERENCE
        with suppress(BadInput):  # without its class, the policy can still be shown
            method = algorithm.method(run.method) and run.method
        settings = restore(algorithm.settings_type, run.settings)
        given["env_kwargs"] = settings.env_kwargs | flags.env_kwargs
        settings = replace(settings, **{k: x for k, x in given.items() if k in OF_THE_TASK})
        job = plan_run(algorithm, settings, method, Path())
        check_renderer(algorithm, job.settings)
        with reopened(algorithm, run := replace(run, settings=plain(job.settings)), "replay"):
            pass  # its weights fit
    except (BadInput, UnreadableRun) as error:
        raise BadInput(f"--policy {path}: {error}") from error
    if job.code != run.code:
        say(f"The code has changed since {path} was trained, so its replay may differ.")
    return run


def check_renderer(algorithm: Algorithm, settings: Any) -> None:
    try:
        with warnings.catch_warnings(action="ignore"), algorithm.make_env(settings, 0, True) as env:
            env.reset(seed=0)
            picture_of(env, panels.LARGEST)
    except Exception as error:
        cannot = isinstance(error, BadInput | NotImplementedError | gym.error.Error)
        if not cannot and passed_through_users_code(error):
            raise
        raise BadInput(
            f"--env {settings.env} cannot be replayed: it needs to draw itself with "
            f'render_mode="rgb_array" ({error if isinstance(error, BadInput) else describe(error)})'
        ) from error


def gif_names(env_id: str, names: Sequence[str]) -> list[str]:
    """First the comparison's file name, and then one for each policy. No two are the same."""
    prefix = parse_env_id(env_id.rpartition(":")[2])[1].lower()
    files: dict[str, str] = {}
    for name in ["comparison", *names]:
        stem = safe_name(f"{prefix}_{name}")
        while stem.lower() in files:  # some file systems ignore case
            stem += f"_{len(files)}"
        files[stem.lower()] = f"{stem}.gif"
    return list(files.values())


class Camera(gym.Wrapper):
    """Films the episode that is being played. The longer it lasts, the fewer frames it keeps."""

    def __init__(self, env: gym.Env, speed: float) -> None:
        super().__init__(env)
        self.fps = speed * (env.metadata.get("render_fps") or FALLBACK_FPS)
        self.returns = return_recorder(env)
        self.size, self.most_frames = panels.LARGEST, gifs.MOST_FRAMES
        self.stride = gifs.first_stride(self.fps)  # never falls: the longest replay sets the pace

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        result = self.env.reset(seed=seed, options=options)
        self.steps, self.frames = 0, [Frame(0, 0, picture_of(self.env, self.size))]
        return result

    def step(self, action: Any) -> tuple:
        result = self.env.step(action)
        self.steps += 1
        if self.steps > self.stride * self.most_frames:
            self.frames, self.stride = self.frames[::2], 2 * self.stride
        if self.steps % self.stride == 0:
            self.frames.append(self.frame())
        return result

    def frame(self) -> Frame:
        return Frame(self.steps, self.returns.score, picture_of(self.env, self.size))

    def film_tiles(self, count: int) -> None:
        """Only the first replay is shown at full size."""
        picture = self.frames[0].picture
        self.size = panels.tiles(picture.size, count)[1]
        if isinstance(picture, Pixels):
            self.most_frames = min(max(TILE_FRAMES // count, 16), gifs.MOST_FRAMES)
        self.stride = gifs.doubled_to_fit(self.stride, self.steps, self.most_frames)

    def replay(self) -> Replay:
        core, stop = self.unwrapped, "terminated"
        if isinstance(core, CartPoleEnv) and core.state is not None:
            if abs(core.state[2]) > core.theta_threshold_radians:
                stop = "fell"
            elif abs(core.state[0]) > core.x_threshold:
                stop = "off the track"
        frames = [*(each for each in self.frames if each.step < self.steps), self.frame()]
        return Replay(frames, stop if self.returns.terminated else "time limit")


def film(algorithm: Algorithm, options: Any, player: tuple[str, Run], _: Callable) -> Show:
    """The seed alone decides each replay's start, so every policy faces the same ones."""
    (name, run), replays, batch = player, list[Replay](), []
    title = name if name.startswith(run.method) else f"{run.method}: {name}"
    filmed = replace(
        algorithm, make_env=lambda *x: Camera(algorithm.make_env(*x, True), options.speed)
    )
    with (
        failures_at(lambda: f"{title}, seed {options.seed}, replay {len(replays) + 1}"),
        reopened(filmed, replace(run, seed=options.seed), "replay") as (env, policy, settings),
        torch.no_grad(),
    ):
        camera, actor = env.env, Actor(policy, env, options.greedy)
        assert isinstance(camera, Camera)
        while len(replays) < options.replays:
            batch.append(algorithm.play_episode(env, actor))
            del batch[settings.batch_episodes :]  # the strip draws on the first batch alone
            replays.append(camera.replay())
            camera.film_tiles(options.replays)
        baseline = none = algorithm.method(REFERENCE)(env.task, settings)
        try:
            baseline = trained(algorithm.method(run.method), run.baseline, env.task, settings)
        except BadInput:
            say(f"{title}: its baseline does not fit today's code, so its strip shows no b_t.")
        _, (returns, *_), (values, *_), (weights, *_) = algorithm.batch_loss(
            policy, baseline, batch, settings
        )
    # A method without values has the baseline that its weights imply.
    values = None if baseline is none else (values if values.any() else returns - weights).numpy()
    return Show(title, "", replays, returns.numpy(), values, camera.fps, camera.stride)


def encode(shows: list[Show] | Show, _: Callable) -> bytes:
    """One policy's own GIF, or the comparison of a list of them."""
    if isinstance(shows, Show):
        last = shows.replays[0].frames[-1].step
        return gifs.gif_of(lambda step: panels.solo(shows, step), last, shows.fps)
    last, stride = max(show.last_step for show in shows), min(show.stride for show in shows)
    return gifs.gif_of(lambda step: panels.side_by_side(shows, step), last, shows[0].fps, stride)
