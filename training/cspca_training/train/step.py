"""One optimisation step: draw a batch, and descend."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cspca.system.hardware import has_bfloat16
from cspca_training.network.losses import loss_terms
from cspca_training.recipe import Recipe
from cspca_training.sampling.sampler import Batch
from cspca_training.train.distributed import shared_over_ranks, world_size

EAGER_STEPS = 3
"""Steps before a CUDA graph is captured, in which cuDNN picks its kernels and Adam makes its state."""


class Stepper:
    """Trains a network in the fastest native precision. On one GPU, the whole step is replayed as a CUDA graph."""

    def __init__(
        self,
        network: nn.Module,
        draw: Callable[[], Batch],
        recipe: Recipe,
        *,
        compiled: bool = False,
        full_precision: bool = False,
    ) -> None:
        self._device = next(network.parameters()).device
        on_gpu = self._device.type == "cuda"
        self._network, self._draw, self._recipe = shared_over_ranks(network.train()), draw, recipe
        self._terms = self.loss_terms
        if compiled:
            torch.compiler.reset()  # or the recipes of a long experiment would use up its limit on recompiling
            self._terms = torch.compile(self.loss_terms, dynamic=False)
        self._bfloat16 = has_bfloat16(self._device) and not full_precision
        self._rate = torch.zeros((), device=self._device)
        self.optimiser = torch.optim.Adam(
            network.parameters(), self._rate, weight_decay=recipe.schedule.weight_decay, fused=True, capturable=on_gpu
        )
        self._step = _Replayed(self._descend) if on_gpu and world_size() == 1 else self._descend
        torch.backends.cudnn.benchmark = True

    def __call__(self, learning_rate: float) -> dict[str, Tensor]:
        """Take a step, and give its loss terms. They stay valid until the next step."""
        self.optimiser.param_groups[0]["lr"] = self._rate.fill_(learning_rate)
        return self._step()

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False):
            logits = self._network(batch.inputs)
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format).flatten(2)
        return loss_terms(logits, batch.targets, self._recipe.loss)

    def _descend(self) -> dict[str, Tensor]:
        self.optimiser.zero_grad()
        terms = self._terms(self._draw())
        torch.stack(list(terms.values())).sum().backward()
        if clip := self._recipe.schedule.gradient_clip:
            nn.utils.clip_grad_norm_(self._network.parameters(), clip, foreach=True)
        self.optimiser.step()
        return {name: term.detach() for name, term in terms.items()}


class _Replayed:
    """A function without arguments, run eagerly a few times and from then on as a CUDA graph."""

    def __init__(self, function: Callable[[], dict[str, Tensor]]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._result: dict[str, Tensor] = {}

    def __call__(self) -> dict[str, Tensor]:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = self._function()
            torch.cuda.synchronize()
            return self._result
        if self._calls == EAGER_STEPS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._function()
        self._graph.replay()
        return self._result
