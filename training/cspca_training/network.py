"""The one definition of the network: MONAI's DynUNet."""

import math

import torch
from monai.networks.nets import DynUNet
from torch import Tensor, nn

from cspca.working import Tissue
from cspca_training.recipe import Norm, Recipe

CLASS_PRIORS = (0.9, 0.098, 0.002)
"""Rough shares of background, gland and lesion. From a uniform output the size penalty would swamp the scribbles."""


class ChannelsLastInstanceNorm(nn.GroupNorm):
    """Instance norm as one group a channel. torch's own copies every tensor to another layout and back."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return super().forward(input)
        # The compiler's group norm would make those copies too; from the formula it fuses one kernel.
        values = input.float().movedim(1, -1)
        variance, mean = torch.var_mean(values, dim=tuple(range(1, input.ndim - 1)), correction=0, keepdim=True)
        normalised = (values - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias
        return normalised.movedim(-1, 1).to(input.dtype)


def build_network(recipe: Recipe) -> DynUNet:
    """A freshly initialised network, in channels-last layout."""
    architecture, dimensions = recipe.network, recipe.view.dimensions
    network = DynUNet(
        spatial_dims=dimensions,
        in_channels=recipe.view.input_channels,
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
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.InstanceNorm2d | nn.InstanceNorm3d):
                setattr(parent, name, ChannelsLastInstanceNorm(child.num_features, child.num_features, child.eps))
    return network.to(memory_format=torch.channels_last if dimensions == 2 else torch.channels_last_3d)
