"""Everything around the training loop of one run: its environments, probes and records."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import torch
from torch import nn

from reinforce_lab.errors import RunFailed, failures_at
from reinforce_lab.measure.curves import Curves, as_arrays
from reinforce_lab.measure.memory import bytes_needed
from reinforce_lab.measure.probe import Estimator, probe
from reinforce_lab.measure.run import REFERENCE, Algorithm, Run
from reinforce_lab.measure.scene import Scene
from reinforce_lab.play.environments import freeze_wrappers, wrapper_statistics
from reinforce_lab.play.randomness import Purpose, seed_globals, seeded
from reinforce_lab.play.rollouts import Episode, Rollouts
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import SEEDS, check, check_value, plain, restore


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """One thread, gradients on and seeded generators. The caller gets its own back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the number of threads changes the rounding, and so the run
    try:
        with seeded(seed), torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


class Session:
    """Use it in a `with` block, which reports whatever goes wrong with its place in the run."""

    def __init__(
        self,
        algorithm: Algorithm,
        settings: Any,
        method: str,
        seed: int,
        on_update: Callable[["Session"], object] | None = None,
    ) -> None:
        check(settings)
        check_value("seed", seed, Annotated[int, SEEDS])
        algorithm.check_batch(method, settings)
        self.algorithm, self.settings, self.on_update = algorithm, settings, on_update
        self.method, self.seed = method, int(seed)
        self.done, self.activity = 0, ""
        self.rollouts: Rollouts | None = None
        self.probes: list[dict[str, Any]] = []
        self.probe_sample = torch.empty(0, 2)

    def __enter__(self) -> "Session":
        with ExitStack() as stack:
            stack.enter_context(isolated(self.seed))
            stack.enter_context(failures_at(self._place))
            self.env = stack.enter_context(self.algorithm.make_env(self.settings, self.seed))
            self.task = Task.of(self.env)
            bytes_needed(self.settings, self.task)
            seed_globals(self.seed)  # so that every method starts from the same policy
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def batches(self, policy: nn.Module, baseline: nn.Module) -> Iterator[list[Episode]]:
        """Play the run's episodes, a batch at a time. Probes run in between, at each quarter."""
        settings, self.policy, self.baseline = self.settings, policy, baseline
        self.curves = Curves(policy, settings.window)
        self.scene = Scene(self.task, baseline, settings.episodes)
        self.rollouts = self.rollouts_in(self.env, "training")
        checkpoints = []
        if settings.probe_episodes and self.method != REFERENCE:
            checkpoints = sorted({settings.episodes * quarter // 4 for quarter in range(5)})
            probe_env = self.stack.enter_context(self.algorithm.make_env(settings, self.seed))
            self.probe_rollouts = self.rollouts_in(probe_env, "probe")
        while True:
            count = min(settings.batch_episodes, settings.episodes - self.done)
            while checkpoints and checkpoints[0] < self.done + max(count, 1):
                self._probe(checkpoints.pop(0))
            if not count:
                return
            self.batch = self.rollouts.play(count)
            yield self.batch

    def record(self, estimate: Any) -> None:
        """Call after each update."""
        self.curves.add(self.batch, estimate.advantages, estimate.loss.item())
        self.scene.consider(self.batch, estimate, self.done + 1)
        self.done += len(self.batch)
        if self.on_update:
            self.on_update(self)

    def finish(self) -> Run:
        assert self.rollouts
        policy, baseline = dict(self.policy.state_dict()), dict(self.baseline.state_dict())
        if not all(each.isfinite().all() for each in (*policy.values(), *baseline.values())):
            raise RunFailed("a weight is not finite")
        return Run(
            self.method,
            self.seed,
            plain(self.settings),
            as_arrays(self.curves.values),
            self.probes,
            self.probe_sample,
            policy,
            baseline,
            self.rollouts.note,
            self.task.reward_threshold,
            wrapper_statistics(self.env),
            self.scene.taken,
        )

    def rollouts_in(self, env: Any, purpose: Purpose) -> Rollouts:
        loop, path = self.algorithm.play_episode, self.settings.rollout
        return Rollouts(loop, env, self.policy, self.seed, purpose, path)

    def estimator(self, method: str, settings: Any) -> Estimator:
        """With a new baseline, which has learned nothing."""
        baseline = self.algorithm.method(method)(self.task, settings)
        return Estimator(self.algorithm.batch_loss, baseline, settings)

    def _probe(self, episode: int) -> None:
        self.activity = f"the probe after episode {episode}"
        freeze_wrappers(self.probe_rollouts.env, wrapper_statistics(self.env))
        method = Estimator(self.algorithm.batch_loss, self.baseline, self.settings)
        reference = self.estimator(REFERENCE, self.settings)
        result, self.probe_sample = probe(self.probe_rollouts, reference, method)
        self.probes.append({"episode": episode, **result})
        self.activity = ""

    def _place(self) -> str:
        played = self.rollouts.played if self.rollouts else 0
        when = self.activity or (f"episode {played}" if played else "before episode 1")
        return f"{self.method}, seed {self.seed}, {when}"


def trained(kind: type, weights: dict, task: Task, settings: Any) -> Any:
    """A saved policy or baseline, in eval mode."""
    network = kind(task, settings)
    network.load_state_dict(weights)
    return network.eval()


def restore_networks(algorithm: Algorithm, run: Run) -> tuple[Any, Any]:
    settings = restore(algorithm.settings_type, run.settings)
    with isolated(run.seed), algorithm.make_env(settings, run.seed) as env:
        task = Task.of(env)
        policy = trained(algorithm.policy_type, run.policy, task, settings)
        baseline = trained(algorithm.method(run.method), run.baseline, task, settings)
    return policy, baseline
