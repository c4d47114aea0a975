"""A moving average of the weights, which is steadier than those of any one step."""

from copy import deepcopy

from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from cspca_training.network.export import named_tensors

WARM_UP_STEPS = 10
"""The decay is at most (1 + step) / (this + step), so that the initial weights soon fade from the average."""


class WeightAverage:
    """average ← decay · average + (1 - decay) · weights, for batch statistics too. A decay of 0 keeps none."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network = deepcopy(network) if decay else network
        self._decay = decay
        self._averages = list(named_tensors(self.network).values())
        self._weights = list(named_tensors(network).values())

    def update(self, step: int) -> None:
        if self._decay:
            decay = min(self._decay, (1 + step) / (WARM_UP_STEPS + step))
            get_ema_multi_avg_fn(decay)(self._averages, self._weights, None)
