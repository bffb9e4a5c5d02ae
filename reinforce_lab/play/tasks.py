"""Two small tasks whose policy gradient can be worked out exactly, at γ = 1."""

import gymnasium as gym
import numpy as np


class ShortCorridor(gym.Env):
    """Three cells that look alike. Each step costs 1, and the second cell reverses the actions.

    Example 13.1 of Sutton and Barto, Reinforcement Learning: An Introduction (2nd edition).
    With p = P(right), its start is worth (2p − 4) / (p(1 − p)). At p = ½ that rises by 8 per
    unit of p, and p by ¼ per unit of the logit of going right: the gradient is exactly 2.
    """

    RIGHT = 1
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.cell = 0
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> tuple:
        moves_right = action == self.RIGHT
        if self.cell == 1:
            moves_right = not moves_right
        self.cell = self.cell + 1 if moves_right else max(self.cell - 1, 0)
        return np.ones(1, np.float32), -1.0, self.cell == 3, False, {}


class AddUp(gym.Env):
    """A stand-in for a language model's task: "write ones and twos that add up to this number".

    The prompt is 2, 4 or 6, and the larger ones are harder. An action is a token: 1, 2, or 0 to end
    the answer. A right answer that is ended earns 1. Any other earns 0, as does one that is still
    going after five tokens. The policy sees the prompt, its sum so far and its number of tokens.
    """

    PROMPTS = (2, 4, 6)
    END = 0
    MOST_TOKENS = 5
    observation_space = gym.spaces.MultiDiscrete(
        [len(PROMPTS), 2 * MOST_TOKENS + 1, MOST_TOKENS + 1]
    )
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.prompt = int(self.np_random.integers(len(self.PROMPTS)))
        self.answer: list[int] = []
        return self.observation(), {}

    def step(self, action: int) -> tuple:
        self.answer.append(int(action))
        has_ended = action == self.END
        is_right = has_ended and sum(self.answer) == self.PROMPTS[self.prompt]
        return self.observation(), float(is_right), has_ended, False, {}

    def observation(self) -> np.ndarray:
        return np.array([self.prompt, sum(self.answer), len(self.answer)])


def register() -> None:
    # The corridor's episodes last 12 steps at even odds, so its limit hardly ever matters.
    gym.register("ShortCorridor-v0", f"{__name__}:ShortCorridor", max_episode_steps=1000)
    gym.register("AddUp-v0", f"{__name__}:AddUp", 0.95, max_episode_steps=AddUp.MOST_TOKENS)
