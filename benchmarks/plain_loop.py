"""The yardstick for speed: one seed of the experiment, written the way tutorials write it.

Every step makes one torch call and one Gymnasium call. Do not tune it.
Prints the steps that it trained on, and the seconds that took without the start-up.
"""

import time

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical


def network(outputs: int) -> nn.Module:
    hidden = [nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(128, outputs))


@torch.no_grad()
def play(env: gym.Env, actor: nn.Module) -> tuple[Tensor, Tensor]:
    states, actions = [env.reset()[0]], []
    while True:
        chances = actor(torch.as_tensor(states[-1])).softmax(-1)
        actions.append(Categorical(chances).sample().item())
        state, _, fell, timed_out, _ = env.step(actions[-1])
        if fell or timed_out:
            return torch.as_tensor(np.array(states)), torch.tensor(actions)
        states.append(state)


def train(with_critic: bool, episodes: int) -> int:
    torch.manual_seed(0)
    actor, critic = network(2), network(1)
    adam = torch.optim.Adam(nn.ModuleList([actor, critic]).parameters(), lr=1e-3)
    env = gym.make("CartPole-v1")
    env.reset(seed=0)
    steps = 0
    for _ in range(episodes):
        states, actions = play(env, actor)
        steps += len(actions)
        returns = (0.99 ** torch.arange(len(actions))).cumsum(0).flip(0)
        values = critic(states)[:, 0] if with_critic else torch.zeros_like(returns)
        log_probs = actor(states).log_softmax(-1).gather(1, actions[:, None])[:, 0]
        actor_loss = -(log_probs * (returns - values.detach())).mean()
        adam.zero_grad()
        (actor_loss + nn.functional.mse_loss(values, returns)).backward()
        adam.step()
    return steps


if __name__ == "__main__":
    torch.set_num_threads(1)
    train(with_critic=True, episodes=1)
    start = time.perf_counter()
    print(train(False, 500) + train(True, 500), time.perf_counter() - start)
