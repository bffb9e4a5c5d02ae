"""A trained policy together with the wrappers that it was trained behind."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
from gymnasium import wrappers as stock

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.trained import Player, reopened, require_same_policy
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.spaces import Action, Observation
from reinforce_lab.play.wrappers import OwnDtype, ReturnRecorder, wrappers_of

TRIAL_STEPS = 200
ONLY_WATCH = (  # these change neither observations nor actions
    ReturnRecorder,
    OwnDtype,
    stock.TimeLimit,
    stock.OrderEnforcing,
    stock.PassiveEnvChecker,
    stock.NormalizeReward,
    stock.RecordEpisodeStatistics,
    stock.RecordVideo,
)


def behaves_like(wrapper: gym.Wrapper, base: type[gym.Wrapper]) -> bool:
    """Whether it has no `step` or `reset` of its own, in which anything could happen."""
    return type(wrapper).step is base.step and type(wrapper).reset is base.reset


class Agent:
    """Call it with the environment's own observation, and it gives an action that this accepts."""

    def __init__(self, player: Player, greedy: bool) -> None:
        self.env = player.env
        self.policy = player.policy
        self.actor = Sampler(player.policy, player.env, greedy).actor()

        # The task's own wrappers lie beneath the return recorder. A normalising one is the run's.
        wrappers = wrappers_of(player.env.env)
        while not isinstance(wrappers[-1], ReturnRecorder | stock.NormalizeObservation):
            wrappers.pop()
        self.innermost = wrappers[-1]
        self.observation_wrappers: list[gym.ObservationWrapper] = []  # from the inside out
        self.action_wrappers: list[gym.ActionWrapper] = []  # from the outside in
        for wrapper in wrappers:
            self._take_in(wrapper)
        if self.observation_wrappers:
            self._check_observation_wrappers()

    def _take_in(self, wrapper: gym.Wrapper) -> None:
        if isinstance(wrapper, gym.ObservationWrapper):
            can_apply = behaves_like(wrapper, gym.ObservationWrapper)
            self.observation_wrappers.insert(0, wrapper)
        elif isinstance(wrapper, gym.ActionWrapper):
            can_apply = behaves_like(wrapper, gym.ActionWrapper)
            self.action_wrappers.append(wrapper)
        else:
            is_idle = behaves_like(wrapper, gym.Wrapper) or behaves_like(wrapper, gym.RewardWrapper)
            can_apply = is_idle or type(wrapper) in ONLY_WATCH
        if not can_apply:
            raise BadInput(
                f"the wrapper {type(wrapper).__name__} has a step() or reset() of its own, so it "
                "cannot be applied to one observation at a time. Write it as a plain "
                "ObservationWrapper or ActionWrapper, or use `evaluate`."
            )

    def __call__(self, observation: Observation) -> Action:
        sample = self.actor(self.state_of(observation)).sample()
        action = self.env.task.to_action(sample)
        for wrapper in self.action_wrappers:
            action = wrapper.action(action)
        return action

    def state_of(self, observation: Observation) -> np.ndarray:
        for wrapper in self.observation_wrappers:
            observation = wrapper.observation(observation)
        return self.env.state_of(observation)

    def trial(self) -> list[tuple[Observation, np.ndarray]]:
        """Play a little. Returns each raw observation, and the state that it became."""
        observations = []

        def note(observation: Observation) -> Observation:
            observations.append(deepcopy(observation))
            return observation

        beneath = self.innermost.env
        self.innermost.env = stock.TransformObservation(beneath, note, beneath.observation_space)
        pairs: list[tuple[Observation, np.ndarray]] = []
        is_over = True
        while len(pairs) < TRIAL_STEPS:
            if is_over:
                state, _ = self.env.reset()
            pairs.append((observations[-1], state))
            state, _, terminated, truncated, _ = self.env.step(self.actor(state).sample())
            is_over = terminated or truncated
        self.innermost.env = beneath
        return pairs

    def _check_observation_wrappers(self) -> None:
        """One of them may look into its environment, which an agent has left behind."""
        for observation, state in self.trial():
            ours = self.state_of(observation)
            adds_noise = not np.array_equal(ours, self.state_of(observation))
            if not adds_noise and not np.array_equal(ours, state):
                names = ", ".join(type(each).__name__ for each in self.observation_wrappers)
                raise BadInput(
                    f"what the wrappers ({names}) show depends on more than the observation, so "
                    "they cannot be applied away from their environment. Use `evaluate`."
                )


def agent_of(algorithm: Algorithm, run: Run, greedy: bool) -> Agent:
    with reopened(algorithm, run, "evaluation") as player:
        require_same_policy(run, player)
        return Agent(player, greedy)
