"""The state from which a fold resumes. It is loaded as tensors only."""

import pickle
from dataclasses import dataclass, field

import torch
from torch import nn

from cspca.system.storage import whole_file
from cspca_training.train.run import FoldFolder, Round


@dataclass(frozen=True, kw_only=True)
class FoldState:
    """All that changes as a fold trains. Without a weight average, `average` is `network`."""

    network: nn.Module
    average: nn.Module
    optimiser: torch.optim.Optimizer
    rounds: list[Round] = field(default_factory=list)

    @property
    def step(self) -> int:
        return self.rounds[-1].step if self.rounds else 0

    def save(self, folder: FoldFolder) -> None:
        state = {
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "optimiser": self.optimiser.state_dict()["state"],
            "rounds": [(done.step, done.losses) for done in self.rounds],
        }
        with whole_file(folder.checkpoint) as partial:
            torch.save(state, partial)

    def restore(self, folder: FoldFolder) -> None:
        """Take the checkpoint's state. One of format 1 has no average."""
        with folder.checkpoint.open("rb") as file:
            try:
                saved = torch.load(file, map_location="cpu", weights_only=True)
                self.network.load_state_dict(saved["network"])
                self.average.load_state_dict(saved.get("average", saved["network"]))
                self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": saved["optimiser"]})
                self.rounds.extend(Round(step=step, losses=losses) for step, losses in saved["rounds"])
            except (EOFError, LookupError, OSError, RuntimeError, ValueError, pickle.UnpicklingError) as cause:
                raise folder.damaged(folder.checkpoint) from cause
