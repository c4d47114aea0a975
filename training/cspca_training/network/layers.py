"""Instance norm for networks in channels-last layout."""

import torch
from torch import Tensor, nn

from cspca.model.network import instance_norm


class FastInstanceNorm(nn.GroupNorm):
    """The same as torch's instance norm, which is slower because it copies every tensor to another layout and back."""

    def __init__(self, channels: int, epsilon: float) -> None:
        super().__init__(channels, channels, epsilon)

    def forward(self, input: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return instance_norm(input, self.weight, self.bias, self.eps)
        # The compiler would make those copies too, but from the formula it fuses one kernel.
        values = input.float().movedim(1, -1)
        variance, mean = torch.var_mean(values, dim=tuple(range(1, input.ndim - 1)), correction=0, keepdim=True)
        normalised = (values - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias
        return normalised.movedim(-1, 1).to(input.dtype)
