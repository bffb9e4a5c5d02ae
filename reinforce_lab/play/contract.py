"""Check that an edited policy keeps the promises on which the loss and the audit rely."""

import torch
from torch import Tensor, nn

from reinforce_lab.errors import BadInput
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import global_states, isolated, seed_globals

STEPS = 16  # of each of two episodes
SAME_ROUNDING = 1e-6  # the tolerance between two calls with inputs of one shape
OTHER_ROUNDING = 1e-2  # and that between inputs of different shapes, which torch sums differently
NOT_THE_ONE_THAT_PLAYED = (
    "the policy that is trained must be the one that played, but {reason}. Make `forward` a "
    "function of each state alone: use LayerNorm in place of BatchNorm, take a softmax over the "
    "last dimension, and replace a recurrent layer by FrameStackObservation in make_env."
)


def check_layers(policy: nn.Module) -> None:
    """BatchNorm cannot even play a single step, so it would never reach the check below."""
    if any(isinstance(layer, nn.BatchNorm1d) and layer.training for layer in policy.modules()):
        raise BadInput(NOT_THE_ONE_THAT_PLAYED.format(reason="BatchNorm mixes the steps"))


def check_policy(policy: nn.Module, batch: list[Episode]) -> None:
    """The policy plays one step at a time, but the loss hands it all the steps in one call."""
    episodes = [batch[0], batch[-1]]  # so there are two steps, even if the batch has only one
    states = torch.cat([episode.states[:STEPS] for episode in episodes])
    actions = torch.cat([episode.actions[:STEPS] for episode in episodes])
    count = len(states)

    def log_probs(steps: list[int]) -> Tensor:
        seed_globals(0)  # so that dropout is the same in every call
        return policy(states[steps]).log_prob(actions[steps])

    with isolated(0), torch.no_grad():
        before = global_states()
        together = log_probs(list(range(count)))
        draws_random_numbers = global_states() != before
        if together.shape != (count,):
            raise BadInput(
                f"the policy's log_prob must give one number for each step, but {count} steps got "
                f"the shape {list(together.shape)}. If an action has several parts, return "
                "Independent(distribution, 1), which adds up their log-probabilities."
            )

        steps = [0, count // 2, count - 1]
        alone = torch.cat([log_probs([step]) for step in steps])
        alone_again = torch.cat([log_probs([step]) for step in reversed(steps)]).flip(0)
        among_copies = torch.stack([log_probs([step] * count)[step] for step in steps])

    if differ(alone, alone_again, SAME_ROUNDING):
        reason = "it remembers its earlier calls"
    elif differ(together[steps], among_copies, SAME_ROUNDING):
        reason = "a step's log-probability depends on the other steps of its episode"
    elif differ(together[steps], alone, OTHER_ROUNDING) and not draws_random_numbers:
        reason = "a whole episode gets other log-probabilities than its steps one at a time"
    else:
        return
    raise BadInput(NOT_THE_ONE_THAT_PLAYED.format(reason=reason))


def differ(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return not torch.allclose(first, second, tolerance, tolerance, equal_nan=True)
