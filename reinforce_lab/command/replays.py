"""Get the policies that the render command shows, and film them."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import parse_env_id

from reinforce_lab.command.planning import Plan
from reinforce_lab.errors import BadInput, describe, failures_at, passed_through_users_code
from reinforce_lab.measure.run import REFERENCE, Algorithm, Run
from reinforce_lab.measure.session import isolated, trained
from reinforce_lab.notes import say
from reinforce_lab.play.environments import freeze_wrappers, referee_of
from reinforce_lab.play.rollouts import Rollouts
from reinforce_lab.report import gifs, panels
from reinforce_lab.report.panels import Frame, Replay, Show
from reinforce_lab.report.pictures import picture_of
from reinforce_lab.settings import flag, restore
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.run_files import UnreadableRun, load_run

FALLBACK_FPS = 30
OF_THE_TASK = ("env", "env_kwargs", "max_episode_steps")  # the flags that --policy heeds


@dataclass
class Player:
    run: Run
    name: str  # in the GIF's file name
    plan: Plan

    def __str__(self) -> str:
        method = self.run.method
        return self.name if self.name.startswith(method) else f"{method}: {self.name}"

    def policy(self) -> torch.nn.Module:
        kind = self.plan.algorithm.policy_type
        return trained(kind, self.run.policy, self.plan.task, self.plan.settings)

    def baseline(self) -> torch.nn.Module | None:
        """None where its class is gone or has changed: the policy can still be shown."""
        try:
            kind = self.plan.algorithm.method(self.run.method)
            return trained(kind, self.run.baseline, self.plan.task, self.plan.settings)
        except (BadInput, RuntimeError):
            say(f"{self}: its baseline does not fit today's code, so its strip shows no b_t.")
            return None


def load_players(algorithm: Algorithm, paths: Sequence[Path], flags: Any) -> list[Player]:
    """Each policy under the settings that it was trained with."""
    if not paths:
        raise BadInput("--policy needs at least one run file")
    try:
        files = [load_run(path) for path in paths]
    except UnreadableRun as error:
        raise BadInput(f"--policy: {error}") from error
    defaults = algorithm.settings_type()
    given = [
        each.name
        for each in fields(flags)
        if getattr(flags, each.name) != getattr(defaults, each.name)
    ]
    chosen = {name: getattr(flags, name) for name in given if name in OF_THE_TASK}
    if ignored := [flag(name) for name in given if name not in chosen]:
        say(f"Ignoring {', '.join(ignored)}: --policy replays runs as they were trained.")

    players = []
    for path, (run, code, _) in zip(paths, files, strict=True):
        shares_method = sum(other.run.method == run.method for other in files) > 1
        with suppress(BadInput):  # its module is part of the code, if it is still there
            algorithm.method(run.method)
        try:
            settings = restore(algorithm.settings_type, run.settings)
            kwargs = settings.env_kwargs | chosen.get("env_kwargs", {})
            plan = Plan.of(algorithm, replace(settings, **chosen | {"env_kwargs": kwargs}))
            check_renderer(plan)
        except BadInput as error:
            raise BadInput(f"--policy {path}: {error}") from error
        players.append(Player(run, path.stem if shares_method else run.method, plan))
        try:
            players[-1].policy()
        except RuntimeError:
            misfit = f"its weights do not fit the script's Policy for {plan.task.name}"
            raise BadInput(f"--policy {path}: {misfit}") from None
        if plan.code != code:
            say(f"The code has changed since {path} was trained, so its replay may differ.")
    if len(tasks := {player.plan.task.name for player in players}) > 1:
        raise BadInput(f"--policy: cannot compare {' with '.join(sorted(tasks))}")
    return players


def check_renderer(plan: Plan) -> None:
    make_env, settings = plan.algorithm.make_env, plan.settings
    try:
        with warnings.catch_warnings(action="ignore"), make_env(settings, 0, True) as env:
            env.reset(seed=0)
            picture_of(env, panels.WIDTH)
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

    def __init__(self, env: gym.Env, fps: float) -> None:
        super().__init__(env)
        self.fps, self.referee, self.longest_side = fps, referee_of(env), panels.WIDTH
        self.stride = gifs.first_stride(fps)  # never falls, as the longest replay sets the pace

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        result = self.env.reset(seed=seed, options=options)
        self.steps = 0
        self.frames = [Frame(0, 0, picture_of(self.env, self.longest_side))]
        return result

    def step(self, action: Any) -> tuple:
        result = self.env.step(action)
        self.steps += 1
        if self.steps > self.stride * gifs.MOST_FRAMES:
            self.frames, self.stride = self.frames[::2], 2 * self.stride
        if self.steps % self.stride == 0:
            self.frames.append(self.frame())
        return result

    def frame(self) -> Frame:
        return Frame(self.steps, self.referee.score, picture_of(self.env, self.longest_side))

    def film(self) -> list[Frame]:
        return [*(each for each in self.frames if each.step < self.steps), self.frame()]


def film(player: Player, _: Callable, *, seed: int, count: int, greedy: bool, speed: float) -> Show:
    """The seed alone decides each replay's start, so every policy faces the same ones."""
    algorithm, settings, batch = player.plan.algorithm, player.plan.settings, []
    replays: list[Replay] = []
    with (
        isolated(seed),
        failures_at(lambda: f"{player}, seed {seed}, replay {min(len(replays) + 1, count)}"),
        algorithm.make_env(settings, seed, True) as env,
        torch.no_grad(),
    ):
        freeze_wrappers(env, player.run.wrappers)
        camera = Camera(env, speed * (env.metadata.get("render_fps") or FALLBACK_FPS))
        cartpole, policy = isinstance(env.unwrapped, CartPoleEnv), player.policy()
        path = "torch" if settings.rollout == "torch" else "gymnasium"
        rollouts = Rollouts(algorithm.play_episode, camera, policy, seed, "replay", path, greedy)
        for _index in range(count):
            batch += rollouts.play()
            stop = "fell" if cartpole else "terminated"
            replays.append(Replay(camera.film(), stop if batch[-1].terminated else "time limit"))
            camera.longest_side = max(panels.tiles(camera.frames[0].picture.size, count)[1])

        baseline, values = player.baseline(), None
        none = algorithm.method(REFERENCE)(player.plan.task, settings)
        estimate = algorithm.batch_loss(
            policy, none if baseline is None else baseline, batch, settings
        )
        returns = estimate.returns[0].numpy()
        if baseline is not None:  # a method without values has the baseline that its weights imply
            values = estimate.values[0].numpy()
            values = values if np.any(values) else returns - estimate.advantages[0].numpy()
    verb = "standing" if cartpole else "running"
    return Show(str(player), "", replays, returns, values, camera.fps, verb)


def encode(shows: list[Show] | Show, _: Callable) -> bytes:
    """One policy's own GIF, or the comparison of a list of them."""
    if isinstance(shows, Show):
        last = shows.replays[0].frames[-1].step
        return gifs.gif_of(lambda step: panels.solo(shows, step), last, shows.fps)
    last = max(replay.frames[-1].step for show in shows for replay in show.replays)
    return gifs.gif_of(lambda step: panels.side_by_side(shows, step), last, shows[0].fps)
