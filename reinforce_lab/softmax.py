"""The distribution of a discrete policy."""

from torch import Tensor
from torch.distributions import Categorical, Distribution


class Softmax(Categorical):
    """`Categorical(logits=...)`, from one fused log_softmax in place of a dozen small steps."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = self._param = logits.log_softmax(-1)
        self._num_events = logits.shape[-1]
        Distribution.__init__(self, logits.shape[:-1], validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.shape != self.batch_shape:
            return super().log_prob(value)  # which broadcasts
        return self.logits.gather(-1, value.long().unsqueeze(-1)).squeeze(-1)
