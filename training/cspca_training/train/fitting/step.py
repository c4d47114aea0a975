"""One optimisation step: draw a batch, and descend."""

import logging
from collections.abc import Callable
from typing import Generic

import torch
from torch import Tensor, distributed, nn

from cspca_training.recipes.sections import Schedule
from cspca_training.train.distributed import shared_over_ranks
from cspca_training.train.fitting.learner import AnyBatch, Learner

EAGER_STEPS = 3
"""Steps before a CUDA graph is captured, in which cuDNN picks its kernels and Adam makes its state."""

log = logging.getLogger(__name__)


class TrainingStep(Generic[AnyBatch]):
    """A step of Adam. On one GPU, a static learner's whole step is replayed as a CUDA graph."""

    def __init__(self, learner: Learner[AnyBatch], schedule: Schedule, *, compiled: bool = False) -> None:
        device = next(learner.network.parameters()).device
        on_gpu = device.type == "cuda"
        self._learner, self._gradient_clip = learner, schedule.gradient_clip
        self._network = shared_over_ranks(learner.network.train(), device)
        self._loss_terms, self._should_compile = learner.loss_terms, compiled
        self._rate = torch.zeros((), device=device)
        self.optimiser = torch.optim.Adam(
            self._network.parameters(), self._rate, weight_decay=schedule.weight_decay, fused=True, capturable=on_gpu
        )
        is_replayed = on_gpu and learner.static and not distributed.is_initialized()
        self._step = _CudaGraph(self._descend) if is_replayed else self._descend
        torch.backends.cudnn.benchmark = True

    def __call__(self, learning_rate: float) -> dict[str, Tensor]:
        """Take a step, and give its loss terms. They stay valid until the next step."""
        self.optimiser.param_groups[0]["lr"] = self._rate.fill_(learning_rate)
        return self._step()

    def _descend(self) -> dict[str, Tensor]:
        batch = self._learner.draw()
        terms = self._compile_and_backpropagate(batch) if self._should_compile else self._backpropagate(batch)
        if self._gradient_clip:
            nn.utils.clip_grad_norm_(self._network.parameters(), self._gradient_clip, foreach=True)
        self.optimiser.step()
        return {name: term.detach() for name, term in terms.items()}

    def _backpropagate(self, batch: AnyBatch) -> dict[str, Tensor]:
        self.optimiser.zero_grad()
        terms = self._loss_terms(self._network, batch)
        torch.stack(list(terms.values())).sum().backward()
        return terms

    def _compile_and_backpropagate(self, batch: AnyBatch) -> dict[str, Tensor]:
        """The first step, which goes on uncompiled if this host cannot compile: that takes a C compiler and Triton."""
        self._should_compile = False
        try:
            torch.compiler.reset()  # or the recipes of a long experiment would use up its limit on recompiling
            self._loss_terms = torch.compile(self._learner.loss_terms, dynamic=False)
            return self._backpropagate(batch)
        except Exception as error:  # its failures share no class, and a fault of the step itself comes again below
            cause = str(error).strip().partition("\n")[0]
            log.warning("The network cannot be compiled here, so training goes on uncompiled and slower (%s).", cause)
        self._loss_terms = self._learner.loss_terms
        return self._backpropagate(batch)


class _CudaGraph:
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
