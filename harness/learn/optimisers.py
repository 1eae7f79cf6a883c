"""What every trainer does with an optimiser."""

from torch import Tensor, nn
from torch.optim import Optimizer


def set_learning_rate(optimiser: Optimizer, rate: float) -> None:
    """Of the first group of parameters."""
    optimiser.param_groups[0]["lr"] = rate


def descend(optimiser: Optimizer, loss: Tensor, max_norm: float) -> None:
    """One step down `loss`, with the gradient of the first group of parameters clipped."""
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], max_norm, foreach=True)
    optimiser.step()
