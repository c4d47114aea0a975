"""The one definition of the network: MONAI's DynUNet."""

import math

import torch
from monai.networks.nets import DynUNet
from torch import nn

from cspca.imaging.working import Tissue
from cspca.model.network import channels_last
from cspca_training.network.layers import FastDropout, FastInstanceNorm
from cspca_training.recipe import Norm, Recipe

CLASS_PRIORS = (0.9, 0.098, 0.002)
"""Rough shares of background, gland and lesion. From a uniform output the size penalty would swamp the scribbles."""


def build_network(recipe: Recipe) -> DynUNet:
    """A freshly initialised network, in channels-last layout."""
    architecture, dimensions = recipe.network, recipe.view.dimensions
    network = DynUNet(
        spatial_dims=dimensions,
        in_channels=recipe.view.scans,
        out_channels=len(Tissue),
        kernel_size=[3] * len(architecture.filters),
        strides=architecture.strides,
        upsample_kernel_size=architecture.strides[1:],
        filters=architecture.filters,
        dropout=architecture.dropout or None,
        norm_name=("instance", {"affine": True}) if architecture.norm is Norm.INSTANCE else "batch",
    )
    output = network.output_block.conv
    if architecture.dropout:
        del output.adn  # dropout on the logits would add a floor to every predicted size
    with torch.no_grad():
        output.conv.weight *= 0.1
        output.conv.bias.copy_(torch.tensor([math.log(prior) for prior in CLASS_PRIORS]))
    _use_fast_layers(network)
    for parameter in network.parameters():
        parameter.data = channels_last(parameter.data)
    return network


def _use_fast_layers(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.InstanceNorm2d | nn.InstanceNorm3d):
                setattr(parent, name, FastInstanceNorm(child.num_features, child.eps))
            elif isinstance(child, nn.Dropout):
                setattr(parent, name, FastDropout(child.p))
