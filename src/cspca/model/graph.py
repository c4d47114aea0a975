"""A network as plain data: a list of layers, each reading the outputs of earlier ones.

Training traces MONAI's DynUNet into this form. Inference then needs no MONAI, whose import costs more than the whole
ensemble, and a stored model holds no code that a torch upgrade could break.
"""

import math

from msgspec import Struct

from cspca.model.view import View

CLASSES, LESION = 3, 2
"""Background, gland and lesion, in that order. A fourth logit, where a network has one, is for the peripheral zone."""


class _Layer(Struct, frozen=True, kw_only=True, tag_field="operation"):
    inputs: tuple[int, ...]
    """Positions in the list of values: 0 is the network's input, and n is the output of the nth layer."""


class Convolution(_Layer, frozen=True, tag="convolution"):
    name: str
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    transposed: bool = False


class InstanceNorm(_Layer, frozen=True, tag="instance_norm"):
    name: str
    epsilon: float


class BatchNorm(_Layer, frozen=True, tag="batch_norm"):
    """It always follows a convolution."""

    name: str
    epsilon: float


class LeakyRelu(_Layer, frozen=True, tag="leaky_relu"):
    slope: float


class Concatenation(_Layer, frozen=True, tag="concatenation"):
    pass


class Addition(_Layer, frozen=True, tag="addition"):
    """The sum that ends a residual block."""


Layer = Convolution | InstanceNorm | BatchNorm | LeakyRelu | Concatenation | Addition


class Graph(Struct, frozen=True, kw_only=True):
    """A network without its weights: what it sees, and its layers."""

    view: View
    layers: tuple[Layer, ...]

    @property
    def stride(self) -> tuple[int, ...]:
        """What the input's length along each axis must be a multiple of."""
        steps = [layer.stride for layer in self.layers if isinstance(layer, Convolution) and layer.transposed]
        return tuple(math.prod(step[axis] for step in steps) for axis in range(self.view.dimensions))
