"""From a DynUNet to the graph and weights that a model folder stores, and back."""

import operator
from collections.abc import Mapping

import torch
from torch import Tensor, fx, nn

from cspca.model.graph import Addition, BatchNorm, Concatenation, Convolution, InstanceNorm, Layer, LeakyRelu

OUTPUT_LAYER = "output_block."


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, nn.GroupNorm | nn.Dropout) or super().is_leaf_module(m, module_qualified_name)


def trace_layers(network: nn.Module) -> tuple[Layer, ...]:
    """The operations of the network's forward pass, less dropout."""
    layers: list[Layer] = []
    positions: dict[fx.Node, int] = {}
    for node in _Tracer().trace(network).nodes:
        inputs = tuple(positions[source] for source in node.all_input_nodes)
        if node.target is torch.cat:
            layers.append(Concatenation(inputs=inputs))
        elif node.target is operator.add:
            layers.append(Addition(inputs=inputs))
        elif node.op == "call_module":
            module = network.get_submodule(node.target)
            if not isinstance(module, nn.Dropout):
                layers.append(_layer(module, node.target, inputs))
        positions[node] = len(layers)
    return tuple(layers)


def stored_weights(network: nn.Module) -> dict[str, Tensor]:
    """Each tensor once, though DynUNet lists its blocks twice. Kernels are float16; the few others keep float32."""
    return {
        name: tensor.detach().to("cpu", torch.float16 if tensor.ndim > 1 else torch.float32).contiguous()
        for name, tensor in named_tensors(network).items()
    }


@torch.no_grad()
def restore_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy stored weights into a network. If only one of the two has the zone output, that output is left out."""
    for name, tensor in named_tensors(network).items():
        shared = min(len(tensor), len(weights[name])) if name.startswith(OUTPUT_LAYER) else None
        tensor[:shared].copy_(weights[name][:shared])


def fits(network: nn.Module, weights: Mapping[str, Tensor]) -> bool:
    """Whether `restore_weights` can copy these weights into the network."""

    def shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
        return {name: tensor.shape[name.startswith(OUTPUT_LAYER) :] for name, tensor in tensors.items()}

    return shapes(named_tensors(network)) == shapes(weights)


def named_tensors(network: nn.Module) -> dict[str, Tensor]:
    """The weights and batch statistics, by name."""
    named = (*network.named_parameters(), *network.named_buffers())
    return {name: tensor for name, tensor in named if tensor.is_floating_point()}


def _layer(module: nn.Module, name: str, inputs: tuple[int, ...]) -> Layer:
    match module:
        case nn.Conv2d() | nn.Conv3d() | nn.ConvTranspose2d() | nn.ConvTranspose3d():
            padding = tuple(map(int, module.padding))
            stride = tuple(map(int, module.stride))
            return Convolution(inputs=inputs, name=name, stride=stride, padding=padding, transposed=module.transposed)
        case nn.GroupNorm():
            return InstanceNorm(inputs=inputs, name=name, epsilon=module.eps)
        case nn.BatchNorm2d() | nn.BatchNorm3d():
            return BatchNorm(inputs=inputs, name=name, epsilon=module.eps)
        case nn.LeakyReLU():
            return LeakyRelu(inputs=inputs, slope=module.negative_slope)
    raise TypeError(f"A model folder cannot hold a {type(module).__name__} layer.")
