"""A case that has been found from names and headers, and not yet read."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec import Struct

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.imaging.exam import Exam
from cspca.imaging.scans import ChosenInput, Scan
from cspca.readers.scans import LEFT_OUT, Volume, assemble_exam

if TYPE_CHECKING:
    from pydicom import Dataset


class Identity(Struct, frozen=True, kw_only=True):
    """Whose study a case is, by its DICOM headers or its manifest, and where it lies. Keep it out of results.

    Attributes:
        patient_name: As in "Family, Given".
        study_date: As in 2024-01-31.
    """

    patient_id: str = ""
    patient_name: str = ""
    study_date: str = ""
    accession_number: str = ""
    study_uid: str = ""
    path: str


class StoredScan(Protocol):
    """A volume file or a DICOM series."""

    @property
    def path(self) -> Path | None:
        """Its file, if it is one volume on disk."""

    def stamp(self) -> str:
        """Text that changes when its files do."""

    def read(self) -> Volume: ...

    def datasets(self) -> tuple[Dataset, ...]:
        """Its DICOM instances in slice order, without pixel data."""


@dataclass(frozen=True)
class ReadCase:
    """A case that has been read, and where its T2 is stored."""

    exam: Exam
    t2w: StoredScan

    @cached_property
    def t2w_datasets(self) -> tuple[Dataset, ...]:
        """The T2's DICOM instances in slice order, to which DICOM results refer. Volumes have none."""
        return self.t2w.datasets()


@dataclass(frozen=True, kw_only=True)
class CaseSource:
    """All that is needed to read one case, in this process or another.

    Attributes:
        name: Safe as a folder name, and unique in its input even where letter case is ignored.
        notes: What is already known to be missing.
        hbv_fault: Why a high b-value scan that was meant to be there is not among `scans`.
        refusal: Why the case cannot be read, if its names or headers already show that.
    """

    name: str
    scans: Mapping[Scan, StoredScan] = field(default_factory=dict)
    choices: Mapping[Scan, ChosenInput] = field(default_factory=dict)
    clinical: Clinical = field(default_factory=Clinical)
    identity: Identity | None = None
    is_dicom: bool = False
    notes: tuple[str, ...] = ()
    hbv_fault: str | None = None
    refusal: str | None = None

    @property
    def paths(self) -> dict[Scan, Path]:
        """The scans that are volume files on disk."""
        return {scan: stored.path for scan, stored in self.scans.items() if stored.path}

    @property
    def fingerprint(self) -> str:
        """A hash that changes when the chosen files, the choice or the clinical values do."""
        stamps = [stored.stamp() for stored in self.scans.values()]
        values = msgspec.to_builtins(self.clinical)
        return short_hash(repr((stamps, self.choices, values, self.notes, self.hbv_fault, self.refusal)), 32)

    def read(self, *, allow_doubts: bool = False) -> ReadCase:
        """Decode and check the scans. A high b-value scan that cannot be read is left out, with a note."""
        if self.refusal:
            raise InputError(self.refusal)
        t2w, adc = self.scans[Scan.T2W].read(), self.scans[Scan.ADC].read()
        hbv, fault = None, self.hbv_fault
        if Scan.HBV in self.scans:
            try:
                hbv, fault = self.scans[Scan.HBV].read(), None
            except InputError as error:
                fault = str(error)
        notes = [f"{LEFT_OUT} {fault}"] if fault else []
        exam = assemble_exam(t2w, adc, hbv, clinical=self.clinical, allow_doubts=allow_doubts, notes=notes)
        return ReadCase(replace(exam, notes=exam.notes + self.notes), self.scans[Scan.T2W])

    def with_scan(self, scan: Scan, stored: StoredScan, choice: ChosenInput) -> CaseSource:
        return replace(self, scans={**self.scans, scan: stored}, choices={**self.choices, scan: choice})

    def refused(self, error: InputError | str) -> CaseSource:
        """The case with a refusal. An earlier one stands."""
        return replace(self, refusal=self.refusal or str(error))


def short_hash(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:length]
