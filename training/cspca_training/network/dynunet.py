"""The one definition of the network: MONAI's DynUNet."""

import math

import torch
from monai.networks.nets import DynUNet
from torch import nn

from cspca.model.network import channels_last
from cspca_training.network.layers import FastInstanceNorm
from cspca_training.recipe import Recipe
from cspca_training.recipes.sections import Architecture, Norm

CLASS_PRIORS = (0.9, 0.098, 0.002)
"""Rough shares of background, gland and lesion. From a uniform output the size penalty would swamp the scribbles."""
ZONE_PRIOR = 0.3
"""The rough share of the gland that is peripheral zone."""
OUTPUT_SCALE = 0.1
"""Shrinks the last layer's random weights, so that the first outputs are close to those shares."""

Shape = tuple[int, ...]


def build_network(recipe: Recipe) -> DynUNet:
    """A freshly initialised network, in channels-last layout."""
    architecture = recipe.network
    kernels, strides = kernels_and_strides(architecture, recipe.view.dimensions)
    biases = [math.log(prior) for prior in CLASS_PRIORS]
    if architecture.zones:
        biases.append(math.log(ZONE_PRIOR / (1 - ZONE_PRIOR)))
    network = DynUNet(
        spatial_dims=recipe.view.dimensions,
        in_channels=recipe.view.channels,
        out_channels=len(biases),
        kernel_size=kernels,
        strides=strides,
        upsample_kernel_size=strides[1:],
        filters=architecture.filters,
        dropout=architecture.dropout or None,
        norm_name=("instance", {"affine": True}) if architecture.norm is Norm.INSTANCE else "batch",
        res_block=architecture.residual,
    )
    output = network.output_block.conv
    if architecture.dropout:
        del output.adn  # dropout on the logits would add a floor to every predicted size
    with torch.no_grad():
        output.conv.weight *= OUTPUT_SCALE
        output.conv.bias.copy_(torch.tensor(biases))
    _use_fast_instance_norm(network)
    for parameter in network.parameters():
        parameter.data = channels_last(parameter.data)
    return network


def kernels_and_strides(architecture: Architecture, dimensions: int) -> tuple[list[Shape], list[Shape]]:
    """Those of each level, as (y, x) or (z, y, x)."""
    kernels: list[Shape] = []
    strides: list[Shape] = []
    for level, (across, in_plane) in enumerate(zip(architecture.slice_strides, architecture.strides, strict=True)):
        slices = 1 if level < architecture.in_plane_levels else 3
        kernels.append((slices, 3, 3)[-dimensions:])
        strides.append((across, in_plane, in_plane)[-dimensions:])
    return kernels, strides


def _use_fast_instance_norm(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.InstanceNorm2d | nn.InstanceNorm3d):
                setattr(parent, name, FastInstanceNorm(child.num_features, child.eps))
