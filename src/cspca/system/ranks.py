"""Sharing a batch among the processes that torchrun or srun starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

from cspca.errors import CspcaError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Rank:
    """This process's place among `count`."""

    number: int = 0
    count: int = 1

    @classmethod
    def from_environment(cls) -> Self:
        if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
            return cls._parse("RANK", "WORLD_SIZE")
        # A batch script sees its job's task count too, but is alone until it calls srun, which starts a step.
        is_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
        count = next((name for name in ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS") if name in os.environ), None)
        return cls._parse("SLURM_PROCID", count) if count and "SLURM_PROCID" in os.environ and not is_script else cls()

    @classmethod
    def _parse(cls, *names: str) -> Self:
        number, count = (os.environ[name] for name in names)
        if not (number.isdecimal() and count.isdecimal() and int(number) < int(count)):
            raise CspcaError(f"{names[0]}={number} and {names[1]}={count} do not name a rank: correct or unset them.")
        return cls(int(number), int(count))

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.number :: self.count]

    def wait_for_others(self) -> None:
        """torchrun ends every rank as soon as one exits with a failure, so under it none may exit early."""
        if self.count > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            from torch.distributed import rendezvous

            store, _, _ = next(rendezvous("env://", timeout=timedelta(days=7)))
            prefix = f"cspca/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/"
            store.set(f"{prefix}{self.number}", "finished")
            store.wait([f"{prefix}{number}" for number in range(self.count)])
