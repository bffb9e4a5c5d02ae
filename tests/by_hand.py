"""Independent calculations, which share no code with the product."""

import numpy as np


def summed_returns(rewards, gamma):
    return np.array(
        [sum(r * gamma**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]
    )


def gradient_by_hand(policy, episode, weights):
    """Σ_t ∇ log π(a_t | s_t) · weight_t, by the chain rule in NumPy."""
    w1, b1, w2, b2, w3, b3 = (each.detach().double().numpy() for each in policy.net.parameters())
    x, actions, weights = episode.states.double().numpy(), episode.actions.numpy(), weights[:, None]
    if hasattr(policy.standardize, "mean"):
        x = ((x - policy.standardize.mean.numpy()) * policy.standardize.inverse_sd.numpy()).clip(
            -10, 10
        )
    h1 = np.maximum(x @ w1.T + b1, 0)
    h2 = np.maximum(h1 @ w2.T + b2, 0)
    out = h2 @ w3.T + b3
    if not hasattr(policy, "log_std"):
        chances = np.exp(out) / np.exp(out).sum(1, keepdims=True)
        d3, parts = (np.eye(len(b3))[actions] - chances) * weights, []
    else:
        std = np.exp(policy.log_std.detach().numpy())
        mean, slope = out, 1
        if box := getattr(policy, "into_box", None):  # a bounded one
            half_width, squashed = box.half_width.numpy(), np.tanh(out / 2)
            mean, slope = (
                box.middle.numpy() + 2 * half_width * squashed,
                half_width * (1 - squashed**2),
            )
            std = std * half_width / 2
        z = (actions - mean) / std
        d3, parts = z / std * slope * weights, [((z**2 - 1) * weights).sum(0)]
    d2 = d3 @ w3 * (h2 > 0)
    d1 = d2 @ w2 * (h1 > 0)
    for delta, inputs in (d1, x), (d2, h1), (d3, h2):
        parts += [delta.T @ inputs, delta.sum(0)]
    return np.concatenate(parts, axis=None)


def trace_of_covariance(vectors):
    return np.var(np.array(vectors, float), axis=0, ddof=1).sum()
