"""Probabilities from networks that share one graph."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cspca.errors import ModelError
from cspca.model.graph import CLASSES, LESION, Graph
from cspca.model.network import Network
from cspca.system.hardware import inference_precision
from cspca.system.threads import side_by_side

FIRST_OPINIONS = 2
CPU_BATCH_VOXELS = 3 * 96 * 96
"""Slices go through a CPU in batches of about this size, which stay in its cache."""


class Ensemble:
    def __init__(
        self,
        graph: Graph,
        members: Iterable[Mapping[str, Tensor]],
        *,
        device: torch.device,
        full_precision: bool = False,
    ) -> None:
        self.view, self.device = graph.view, device
        self.precision = torch.float32 if full_precision else inference_precision(device)
        self._stride = graph.stride
        self._networks = [Network(graph.layers, one, device=device, precision=self.precision) for one in members]

    @torch.inference_mode()
    def probabilities(self, batch: NDArray[np.float32], *, rough: bool = False) -> NDArray[np.float32]:
        """The outputs (members, outputs, z, y, x) for a `network_input`.

        The first three outputs are the softmax of `Tissue`. A network that knows the zones has a fourth: the
        probability that the gland at a voxel is peripheral zone. A `rough` look takes one member and no mirror image.
        """
        inputs = torch.from_numpy(batch).to(self.device, self.precision)
        outputs = self._outputs(self._networks[:1], inputs) if rough else self._votes(inputs)
        probabilities = outputs.cpu().numpy()
        if not np.isfinite(probabilities).all():
            raise ModelError("The model's output is not finite: its training diverged, so train it again.")
        return probabilities

    def _votes(self, inputs: Tensor) -> Tensor:
        """Every member's outputs. In a slice that the first ones find clear, their mean stands for the others."""
        clear_below = self.view.search.clear_below
        if not clear_below or self.view.dimensions == 3 or len(self._networks) <= FIRST_OPINIONS:
            return self._averaged(self._networks, inputs)
        first = self._averaged(self._networks[:FIRST_OPINIONS], inputs)
        others = first.mean(dim=0).repeat(len(self._networks) - FIRST_OPINIONS, 1, 1, 1, 1)
        is_open = first[:, LESION].amax(dim=(0, 2, 3)) >= clear_below
        if is_open.any():
            others[:, :, is_open] = self._averaged(self._networks[FIRST_OPINIONS:], inputs[is_open])
        return torch.cat([first, others])

    def _averaged(self, networks: list[Network], inputs: Tensor) -> Tensor:
        """The outputs, averaged with those for the mirror image if the view asks for that."""
        outputs = self._outputs(networks, inputs)
        if not self.view.flip_averaging:
            return outputs
        return (outputs + self._outputs(networks, inputs.flip(-1)).flip(-1)) / 2

    def _outputs(self, networks: list[Network], inputs: Tensor) -> Tensor:
        shape = inputs.shape[2:]
        shortfall = [-length % stride for length, stride in zip(shape, self._stride, strict=True)]
        padded = functional.pad(inputs, [side for missing in reversed(shortfall) for side in (0, missing)])
        logits = self._logits(networks, padded)
        for axis, length in enumerate(shape, start=3):
            logits = logits.narrow(axis, 0, length)
        volumes = logits.transpose(1, 2) if self.view.dimensions == 2 else logits[:, 0]
        volumes = volumes.to(torch.float32, memory_format=torch.contiguous_format)
        return torch.cat([volumes[:, :CLASSES].softmax(dim=1), volumes[:, CLASSES:].sigmoid()], dim=1)

    def _logits(self, networks: list[Network], inputs: Tensor) -> Tensor:
        """(members, batch, outputs, ...)"""
        if inputs.is_cuda or self.view.dimensions == 3:
            return torch.stack([network(inputs) for network in networks])
        parts = inputs.split(max(1, CPU_BATCH_VOXELS // inputs[0, 0].numel()))
        logits = side_by_side([partial(network, part) for network in networks for part in parts])
        return torch.cat(logits).unflatten(0, (len(networks), -1))
