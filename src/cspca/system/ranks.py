"""The processes that torchrun or srun starts. This is the one place that reads their environment variables."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

from cspca.errors import CspcaError

Item = TypeVar("Item")

LONGEST_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Rank:
    """This process's place among those that were started together.

    Attributes:
        number: Among all of them, from 0.
        count: How many there are.
        local: Among those on this host, from 0. It chooses the GPU.
    """

    number: int = 0
    count: int = 1
    local: int = 0

    @classmethod
    def from_environment(cls) -> Self:
        """The rank under torchrun or srun. A process that neither started is rank 0 of 1."""
        return cls.from_torchrun() if _is_under_torchrun() else cls._from_slurm()

    @classmethod
    def from_torchrun(cls) -> Self:
        """The rank under torchrun, whose processes can talk to each other. Any other process is rank 0 of 1."""
        return cls._read("RANK", "WORLD_SIZE", "LOCAL_RANK") if _is_under_torchrun() else cls()

    @classmethod
    def _from_slurm(cls) -> Self:
        # A batch script sees its job's task count too, but is alone until it calls srun, which starts a step.
        is_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
        count = "SLURM_STEP_NUM_TASKS" if "SLURM_STEP_NUM_TASKS" in os.environ else "SLURM_NTASKS"
        if is_script or count not in os.environ or "SLURM_PROCID" not in os.environ:
            return cls()
        return cls._read("SLURM_PROCID", count, "SLURM_LOCALID")

    @classmethod
    def _read(cls, *names: str) -> Self:
        """Read the number, the count and the local number from the variables of these names."""
        values = [os.environ.get(name, "0") for name in names]
        if all(value.isdecimal() for value in values):
            rank = cls(*map(int, values))
            if rank.number < rank.count:
                return rank
        settings = ", ".join(f"{name}={os.environ[name]}" for name in names if name in os.environ)
        raise CspcaError(f"The environment variables {settings} do not name a rank: correct or unset them.")

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """The items that fall to this rank."""
        return items[self.number :: self.count]

    def wait_for_others(self) -> None:
        """Wait until every rank has called this, under torchrun: it ends them all when one exits with a failure."""
        if self.count == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
            return
        from torch.distributed import rendezvous

        store, _, _ = next(rendezvous("env://", timeout=LONGEST_WAIT))
        prefix = f"cspca/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/"
        store.set(f"{prefix}{self.number}", "finished")
        store.wait([f"{prefix}{number}" for number in range(self.count)])


def _is_under_torchrun() -> bool:
    return "RANK" in os.environ and "WORLD_SIZE" in os.environ
