"""Replay trained policies as GIFs: one for each, and one with all of them side by side."""

import os
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from reinforce_lab import gifs
from reinforce_lab.colours import method_colours
from reinforce_lab.environments import Task
from reinforce_lab.errors import BadInput, describe, exit_status, plural, say
from reinforce_lab.files import prepare_output
from reinforce_lab.flags import DEFAULT_METHODS, MethodsFlag, parse_flags, read_methods, resolve
from reinforce_lab.limits import check_values, flag
from reinforce_lab.recording import Run, failure
from reinforce_lab.rollouts import Rollouts
from reinforce_lab.run_files import Job, UnreadableRun, load_run, safe_name
from reinforce_lab.workers import train_all
from reinforce_with_baseline import ALGORITHM, METHODS, Policy, Settings, make_env, train

from gymnasium.envs.registration import parse_env_id

FALLBACK_FPS = 30


@dataclass
class Options:
    """Which policies to replay, and how."""

    methods: MethodsFlag = DEFAULT_METHODS
    seed: int | None = None  # of training and replay; None is 0, or the first --policy file's
    policy: tuple[Path, ...] | None = None  # run files to replay, in place of training
    greedy: bool = False  # take the likeliest action, and do not sample
    output_dir: Path = Path("output")


@dataclass
class Player:
    method: str
    name: str  # in the GIF's file name
    settings: Settings
    policy: Policy

    @staticmethod
    def of(run: Run, name: str, settings: Settings, task: Task) -> "Player":
        policy = Policy(task, settings)
        policy.load_state_dict(run.policy)
        return Player(run.method, name, settings, policy)

    @property
    def title(self) -> str:
        return self.name if self.name.startswith(self.method) else f"{self.method}: {self.name}"


def train_players(settings: Settings, options: Options, seed: int) -> list[Player]:
    """The very runs that the experiment gets for this seed, saved under the same names."""
    methods = read_methods(options.methods, METHODS)
    settings, task, code = resolve(ALGORITHM, settings)
    check_renderer(settings, seed)
    prepare_output(options.output_dir, gif_names(task.name, methods))
    prepare_output(options.output_dir / "runs")
    jobs = [Job(settings, method, seed, code, options.output_dir) for method in methods]
    train_all(train, jobs, workers=1)
    return [Player.of(job.load(), job.method, settings, task) for job in jobs]


def load_players(paths: list[Path], flags: Settings, folder: Path) -> tuple[list[Player], int]:
    """Each policy under the settings that it was trained with, and the first one's seed."""
    if not paths:
        raise BadInput("--policy needs at least one run file")
    try:
        runs, saved_codes = zip(*map(load_run, paths), strict=True)
    except UnreadableRun as error:
        raise BadInput(f"--policy: {error}") from error
    defaults = asdict(Settings())
    given = {name: value for name, value in asdict(flags).items() if value != defaults[name]}
    chosen = {name: given.pop(name) for name in ("env", "max_episode_steps") if name in given}
    if given:
        say(f"Ignoring {', '.join(map(flag, given))}: --policy replays runs as they were trained.")

    players, environments = [], set()
    for path, run, saved_code in zip(paths, runs, saved_codes, strict=True):
        saved = Settings(**{name: run.settings.get(name, defaults[name]) for name in defaults})
        shares_method = sum(other.method == run.method for other in runs) > 1
        name = path.stem if shares_method else run.method
        try:
            settings, task, code = resolve(ALGORITHM, replace(saved, **chosen))
            check_renderer(settings, run.seed)
            players.append(Player.of(run, name, settings, task))
        except BadInput as error:
            raise BadInput(f"--policy {path}: {error}") from error
        except RuntimeError as error:
            raise BadInput(
                f"--policy {path}: its weights do not fit the script's Policy for {task.name}"
            ) from error
        if code != saved_code:
            say(f"The code has changed since {path} was trained, so its replay may differ.")
        environments.add(task.name)
    if len(environments) > 1:
        raise BadInput(f"--policy: cannot compare {' with '.join(sorted(environments))}")
    prepare_output(folder, gif_names(task.name, [player.name for player in players]))
    return players, runs[0].seed


def check_renderer(settings: Settings, seed: int) -> None:
    try:
        with warnings.catch_warnings(action="ignore"), make_env(settings, seed, True) as env:
            env.reset(seed=seed)
            gifs.to_image(env.render())
    except Exception as error:
        raise BadInput(
            f"--env {settings.env} cannot be replayed: it needs to draw itself with "
            f'render_mode="rgb_array" ({describe(error)})'
        ) from error


def gif_names(env_id: str, names: list[str]) -> list[str]:
    """One file name for each policy, and last the comparison's. No two are the same."""
    prefix = parse_env_id(env_id.rpartition(":")[2])[1].lower()
    files: dict[str, str] = {}
    for name in ["comparison", *names]:
        stem = safe_name(f"{prefix}_{name}")
        while stem.lower() in files:  # some file systems ignore case
            stem += f"_{len(files)}"
        files[stem.lower()] = f"{stem}.gif"
    comparison, *singles = files.values()
    return [*singles, comparison]


def record(player: Player, colour: str, seed: int, greedy: bool) -> gifs.Replay:
    """Play one episode. The seed alone decides its start, so every policy faces the same one."""

    def watch(rewards: list[float], over: bool) -> None:
        if over or replay.wants(len(rewards)):
            replay.add(len(rewards), sum(rewards), env.render())

    try:
        with make_env(player.settings, seed, render=True) as env:
            fps = env.metadata.get("render_fps") or FALLBACK_FPS
            replay = gifs.Replay(player.title, colour, fps)
            rollouts = Rollouts(env, player.policy, seed, "replay", "gymnasium")
            rollouts.play_in_gymnasium(greedy, watch)
    except Exception as error:
        raise failure(f"{player.title}, seed {seed}, the replay's episode", error) from error
    return replay


def main() -> None:
    # pygame only draws into memory here, so it needs no display and no sound device.
    os.environ.update(
        SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1"
    )
    with exit_status("Finished runs are kept: --policy replays them, or repeat the command."):
        settings, options = parse_flags(Settings, Options, __doc__)
        check_values(vars(settings) | vars(options))
        folder = options.output_dir = options.output_dir.expanduser()
        if options.policy is None:
            seed = options.seed or 0
            players = train_players(settings, options, seed)
        else:
            paths = [path.expanduser() for path in options.policy]
            players, first_seed = load_players(paths, settings, folder)
            seed = first_seed if options.seed is None else options.seed

        colours = method_colours(player.method for player in players)
        replays = [record(each, colours[each.method], seed, options.greedy) for each in players]
        for replay in replays:
            last = replay.frames[-1]
            print(f"{replay.title}: return {last.total_reward:g} in {plural(last.step, 'step')}")
        names = gif_names(players[0].settings.env, [player.name for player in players])
        for name, shown in zip(names, [*([each] for each in replays), replays], strict=True):
            gifs.write_gif(folder / name, shown)
        print("\nWrote", *(folder / name for name in names), sep="\n  ")


if __name__ == "__main__":
    main()
