"""Two of DynUNet's layers, computing the same as torch's own but faster in channels-last layout."""

import torch
from torch import Tensor, nn

from cspca.model.network import instance_norm


class FastInstanceNorm(nn.GroupNorm):
    """torch's own copies every tensor to another layout and back."""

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


class FastDropout(nn.Dropout):
    """On a CPU, torch's own spends longer on random numbers than the network does on its forward pass."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cuda or not self.training:
            return super().forward(input)
        values = input.movedim(1, -1)
        words = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: values.numel()].view(values.shape)
        kept = torch.ge(draws, round(self.p * 2**16) - 2**15, out=draws).to(input.dtype)
        return (values * kept.div_(1 - self.p)).movedim(-1, 1)
