"""Running a stored graph with torch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from cspca.model.graph import Addition, BatchNorm, Concatenation, Convolution, InstanceNorm, Layer, LeakyRelu


def channels_last(tensor: Tensor) -> Tensor:
    """The memory layout in which convolutions are fastest, for tensors that have one."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.to(memory_format=layouts.get(tensor.ndim, torch.contiguous_format))


def instance_norm(batch: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """On a CPU this is batch norm of one sample at a time, since only that has a fast channels-last kernel."""
    if batch.is_cuda:
        return functional.group_norm(batch, batch.shape[1], weight, bias, epsilon)
    samples = (channels_last(sample) for sample in batch.split(1))
    return torch.cat([functional.batch_norm(one, None, None, weight, bias, True, eps=epsilon) for one in samples])


class Network:
    """One member of an ensemble, for inference only."""

    def __init__(
        self, layers: Sequence[Layer], weights: Mapping[str, Tensor], *, device: torch.device, precision: torch.dtype
    ) -> None:
        self._layers = layers
        self._last_reader = {source: position for position, layer in enumerate(layers, 1) for source in layer.inputs}
        folded = _with_batch_norm_folded(layers, {name: tensor.float() for name, tensor in weights.items()})
        self._weights = {name: channels_last(tensor.to(device, precision)) for name, tensor in folded.items()}

    @torch.inference_mode()
    def __call__(self, batch: Tensor) -> Tensor:
        """Logits (batch, classes, ...) for a batch (batch, channels, ...) on the network's device and precision."""
        values = {0: channels_last(batch)}
        for position, layer in enumerate(self._layers, start=1):
            values[position] = self._apply(layer, [values[source] for source in layer.inputs])
            for source in layer.inputs:
                if self._last_reader[source] == position:
                    del values[source]
        return values[len(self._layers)]

    def _apply(self, layer: Layer, inputs: list[Tensor]) -> Tensor:
        value = inputs[0]
        match layer:
            case Convolution(name=name, stride=stride, padding=padding, transposed=transposed):
                weight, bias = self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")
                ones, zeros = [1] * len(stride), [0] * len(stride)
                return torch.convolution(value, weight, bias, stride, padding, ones, transposed, zeros, 1)
            case InstanceNorm(name=name, epsilon=epsilon):
                weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
                return instance_norm(value, weight, bias, epsilon)
            case BatchNorm():
                return value  # folded into its convolution
            case LeakyRelu(slope=slope):
                return functional.leaky_relu_(value, slope)
            case Concatenation():
                return torch.cat(inputs, dim=1)
            case Addition():
                return value + inputs[1]


def _with_batch_norm_folded(layers: Sequence[Layer], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for norm in layers:
        if isinstance(norm, BatchNorm) and isinstance(convolution := layers[norm.inputs[0] - 1], Convolution):
            weight, bias = f"{convolution.name}.weight", f"{convolution.name}.bias"
            mean, variance, scale, shift = (
                weights.pop(f"{norm.name}.{part}") for part in ("running_mean", "running_var", "weight", "bias")
            )
            weights[weight], weights[bias] = fuse_conv_bn_weights(
                weights[weight], weights.get(bias), mean, variance, norm.epsilon, scale, shift
            )
    return weights
