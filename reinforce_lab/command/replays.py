"""Get the policies that the render command shows, and film them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import parse_env_id

from reinforce_lab.command.options import ReplayOptions
from reinforce_lab.command.planning import plan_run
from reinforce_lab.errors import BadInput, describe, failures_at, passed_through_users_code
from reinforce_lab.measure.algorithm import REFERENCE, Algorithm
from reinforce_lab.measure.batches import fewest_episodes_in_a_batch
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.trained import Player, check_before_playing, reopened, trained_baseline
from reinforce_lab.notes import Advance, say, say_once
from reinforce_lab.plain_values import Config, plain, require_whole, restore
from reinforce_lab.play.environments import without_module
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.report import gifs, panels
from reinforce_lab.report.camera import Camera
from reinforce_lab.report.panels import Replay, Show
from reinforce_lab.report.pictures import picture_of
from reinforce_lab.settings import flag
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.run_files import UnreadableRun, load_run

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings

OF_THE_TASK = ("env", "env_kwargs", "max_episode_steps")  # the flags that --policy heeds


class Subject(NamedTuple):
    """A run that is to be filmed."""

    name: str  # of its GIF
    run: Run

    def __str__(self) -> str:
        method = self.run.method
        title = self.name if self.name.startswith(method) else f"{method}: {self.name}"
        return title if self.run.finished else f"{title} (unfinished)"


def load_policy(algorithm: Algorithm, path: Path, flags: Config) -> Run:
    """A saved run with its own settings. `flags` holds the settings that were typed."""
    try:
        run = load_run(path)
        settings = with_task_flags(restore(algorithm.settings_type, run.settings), flags)
        require_whole(plain(settings))
        job = plan_run(algorithm, settings, method_or_vanilla(algorithm, run), Path())
        check_renderer(algorithm, job.settings)
        run = replace(run, settings=plain(job.settings))
        check_before_playing(algorithm, run)
    except (BadInput, UnreadableRun) as error:
        raise BadInput(f"--policy {path}: {error}") from error
    if not run.finished:
        say(f"{path} is unfinished: it stopped after episode {len(run.curves['return']):,}.")
    if job.code != run.code:
        say(f"The code has changed since {path} was trained, so its replay may differ.")
    return run


def with_task_flags(saved: Settings, given: Config) -> Settings:
    ignored = [flag(name) for name in given if name not in OF_THE_TASK]
    if ignored:
        say_once(f"Ignoring {', '.join(ignored)}: --policy replays runs as they were trained.")
    heeded = {name: value for name, value in given.items() if name in OF_THE_TASK}
    heeded["env_kwargs"] = saved.env_kwargs | given.get("env_kwargs", {})
    return replace(saved, **heeded)


def method_or_vanilla(algorithm: Algorithm, run: Run) -> str:
    """A policy can be shown even when the class of its method is gone."""
    try:
        algorithm.method(run.method)
    except BadInput:
        return REFERENCE
    return run.method


def check_renderer(algorithm: Algorithm, settings: Settings) -> None:
    try:
        with warnings.catch_warnings(action="ignore"), algorithm.make_env(settings, 0, True) as env:
            env.reset(seed=0)
            picture_of(env, panels.LARGEST)
    except Exception as error:
        cannot_draw = isinstance(error, BadInput | NotImplementedError | gym.error.Error)
        if not cannot_draw and passed_through_users_code(error):
            raise
        reason = str(error) if isinstance(error, BadInput) else describe(error)
        raise BadInput(
            f"--env {settings.env} cannot be replayed: it needs to draw itself with "
            f'render_mode="rgb_array" ({reason})'
        ) from error


def gif_names(env_id: str, names: Sequence[str]) -> list[str]:
    """First the comparison's file name, and then one for each policy. No two are the same."""
    _, task, _ = parse_env_id(without_module(env_id))
    files: dict[str, str] = {}
    for name in ["comparison", *names]:
        stem = safe_name(f"{task.lower()}_{name}")
        while stem.lower() in files:  # some file systems ignore case
            stem += f"_{len(files)}"
        files[stem.lower()] = f"{stem}.gif"
    return list(files.values())


def film(algorithm: Algorithm, options: ReplayOptions, subject: Subject, advance: Advance) -> Show:
    """The seed alone decides each replay's start, so every policy faces the same ones."""

    def make_filmed_env(settings: Settings, seed: int) -> Camera:
        return Camera(algorithm.make_env(settings, seed, True), options.speed)

    filming = replace(algorithm, make_env=make_filmed_env)
    run = replace(subject.run, seed=options.seed or 0)
    replays: list[Replay] = []
    first_batch: list[Episode] = []
    with (
        failures_at(lambda: f"{subject}, seed {run.seed}, replay {len(replays) + 1}"),
        reopened(filming, run, "replay") as player,
        torch.no_grad(),
    ):
        camera = player.env.env
        assert isinstance(camera, Camera)
        actor = Sampler(player.policy, player.env, options.greedy).actor()
        while len(replays) < options.replays:
            episode = algorithm.play_episode(player.env, actor)
            if len(first_batch) < fewest_episodes_in_a_batch(player.settings):
                first_batch.append(episode)
            replays.append(camera.replay())
            camera.film_tiles(options.replays)
        returns, values = returns_and_values(algorithm, subject, player, first_batch)
    return Show(str(subject), "", replays, returns, values, camera.fps, camera.stride)


def returns_and_values(
    algorithm: Algorithm, subject: Subject, player: Player, batch: list[Episode]
) -> tuple[np.ndarray, np.ndarray | None]:
    """G_t and b_t of the batch's first episode."""
    try:
        baseline = trained_baseline(algorithm, subject.run, player)
    except BadInput:
        say(f"{subject}: its baseline does not fit today's code, so its strip shows no b_t.")
        vanilla = algorithm.method(REFERENCE)(player.env.task, player.settings)
        estimate = algorithm.batch_loss(player.policy, vanilla, batch, player.settings)
        return estimate.returns[0].numpy(), None
    estimate = algorithm.batch_loss(player.policy, baseline, batch, player.settings)
    returns = estimate.returns[0]
    values = estimate.values[0]
    if not values.any():  # a method without values has the baseline that its weights imply
        values = returns - estimate.advantages[0]
    return returns.numpy(), values.numpy()


def encode(shows: list[Show] | Show, advance: Advance) -> bytes:
    """One policy's own GIF, or the comparison of a list of them."""
    if isinstance(shows, Show):
        last_step = shows.replays[0].last_step
        return gifs.gif_of(lambda step: panels.solo(shows, step), last_step, shows.fps)
    last_step = max(show.last_step for show in shows)
    stride = min(show.stride for show in shows)
    return gifs.gif_of(
        lambda step: panels.side_by_side(shows, step), last_step, shows[0].fps, stride
    )
