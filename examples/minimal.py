"""REINFORCE on CartPole, with and without a baseline. It needs torch, Gymnasium and matplotlib."""

import gymnasium as gym
import matplotlib.pyplot as plt
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

SEED = 0
EPISODES = 300
GAMMA = 0.99
BLOCK = 25  # episodes to a point of the plot


def network(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, outputs)
    )


@torch.no_grad()
def play_episode(env: gym.Env, policy: nn.Module) -> tuple[Tensor, Tensor, list[float]]:
    states, actions, rewards = [], [], []
    observation, _ = env.reset()
    while True:
        state = torch.tensor(observation)
        action = Categorical(logits=policy(state)).sample()
        observation, reward, terminated, truncated, _ = env.step(action.item())
        states.append(state)
        actions.append(action)
        rewards.append(float(reward))
        if terminated or truncated:
            return torch.stack(states), torch.stack(actions), rewards


def discounted_returns(rewards: list[float]) -> Tensor:
    """G_t = r_t + γ·G_(t+1), which is also called the reward-to-go."""
    returns = [0.0]
    for reward in reversed(rewards):
        returns.insert(0, reward + GAMMA * returns[0])
    return torch.tensor(returns[:-1])


def policy_loss(policy: nn.Module, states: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
    """−Σ_t log π(a_t | s_t) · weight_t. The weight is G_t, or G_t − b_t with a baseline."""
    log_probs = Categorical(logits=policy(states)).log_prob(actions)
    return -(log_probs * weights).sum()


def gradient(policy: nn.Module, loss: Tensor) -> Tensor:
    """Put the loss's gradient where the optimiser looks for it, and return a flat copy."""
    policy.zero_grad()
    loss.backward()
    return torch.cat([weight.grad.flatten() for weight in policy.parameters()])  # type: ignore


def train(with_baseline: bool, episodes: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each episode: its return, its gradient, and the gradient that it has without b."""
    torch.manual_seed(seed)
    env = gym.make("CartPole-v1")
    env.reset(seed=seed)
    policy = network(outputs=2)  # a logit for pushing left, and one for pushing right
    critic = network(outputs=1)  # the return to expect from a state
    policy_optimizer = torch.optim.Adam(policy.parameters(), lr=1e-3)
    critic_optimizer = torch.optim.Adam(critic.parameters(), lr=1e-2)

    scores, gradients, gradients_without = [], [], []
    for _ in range(episodes):
        states, actions, rewards = play_episode(env, policy)
        returns = discounted_returns(rewards)
        values = critic(states).squeeze(-1)
        advantages = returns - values.detach() if with_baseline else returns

        scores.append(sum(rewards))
        gradients_without.append(gradient(policy, policy_loss(policy, states, actions, returns)))
        gradients.append(gradient(policy, policy_loss(policy, states, actions, advantages)))
        policy_optimizer.step()

        # The critic learns last, because b_t must not depend on the episode that it is used on.
        critic_optimizer.zero_grad()
        nn.functional.mse_loss(values, returns).backward()
        critic_optimizer.step()
    return torch.tensor(scores), torch.stack(gradients), torch.stack(gradients_without)


def variances(gradients: Tensor) -> list[Tensor]:
    """For each block of episodes, how far single gradients stray from their mean."""
    return [block.var(dim=0).sum() for block in gradients.split(BLOCK)]


if __name__ == "__main__":
    torch.set_num_threads(1)  # these networks are too small to gain from more
    vanilla_scores, _, _ = train(False, EPISODES, SEED)
    scores, gradients, gradients_without = train(True, EPISODES, SEED)
    print(f"Last 50 episodes without a baseline: {vanilla_scores[-50:].mean():.0f}")
    print(f"Last 50 episodes with a baseline: {scores[-50:].mean():.0f}")

    block_ends = range(BLOCK, EPISODES + 1, BLOCK)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    left.plot(block_ends, scores.view(-1, BLOCK).mean(dim=1), label="with a baseline")
    left.plot(block_ends, vanilla_scores.view(-1, BLOCK).mean(dim=1), label="without")
    left.set(title=f"Two runs of seed {SEED}", xlabel="Episode", ylabel="Return")
    left.legend()
    right.semilogy(block_ends, variances(gradients), label="with a baseline")
    right.semilogy(block_ends, variances(gradients_without), "--", label="same episodes, without")
    right.set(title="The run with a baseline", xlabel="Episode", ylabel="Gradient variance")
    right.legend()
    figure.savefig("minimal.png")
    print("Wrote minimal.png")
