"""Class probabilities from the folds' networks."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cspca.errors import ModelError
from cspca.hardware import inference_precision
from cspca.model.graph import Layer
from cspca.model.network import Network

CPU_BATCH_VOXELS = 8 * 96 * 96
"""Slices go through a CPU in batches of about this size, which stay in its cache."""


class Ensemble:
    def __init__(
        self,
        layers: Sequence[Layer],
        members: Iterable[Mapping[str, Tensor]],
        *,
        device: torch.device,
        full_precision: bool = False,
    ) -> None:
        self.device = device
        self.precision = torch.float32 if full_precision else inference_precision(device)
        self._networks = [Network(layers, weights, device=device, precision=self.precision) for weights in members]

    @torch.inference_mode()
    def probabilities(self, batch: NDArray[np.float32], *, members: int | None = None) -> NDArray[np.float32]:
        """Softmax outputs (members, classes, z, y, x) for a `network_input`, from the first `members` or from all."""
        inputs = torch.from_numpy(batch).to(self.device, self.precision)
        parts = (
            inputs.split(max(1, CPU_BATCH_VOXELS // inputs[0, 0].numel())) if self.device.type == "cpu" else [inputs]
        )
        logits = torch.stack([torch.cat([network(part) for part in parts]) for network in self._networks[:members]])
        volumes = logits.transpose(1, 2) if batch.ndim == 4 else logits[:, 0]
        probabilities = volumes.to(torch.float32, memory_format=torch.contiguous_format).softmax(dim=1).cpu().numpy()
        if not np.isfinite(probabilities).all():
            raise ModelError("The model's output is not finite: its training diverged, so train it again.")
        return probabilities
