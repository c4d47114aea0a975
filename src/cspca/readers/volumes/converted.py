"""Studies made of converted volumes: a BIDS data set's sessions, and folders that dcm2niix has written."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cspca.errors import InputError
from cspca.readers.cases import CaseSource, Identity
from cspca.readers.discovery.files import InputFile
from cspca.readers.series.kinds import Kind
from cspca.readers.series.stacks import Stack
from cspca.readers.series.study import Study
from cspca.readers.volumes.images import volume_stem
from cspca.readers.volumes.naming import Place
from cspca.readers.volumes.sidecars import Converted, stored_stack

BIDS_NAME = re.compile(
    r"(?P<case>(?P<subject>sub-[^\W_]+)(_ses-[^\W_]+)?)(?P<entities>(_[a-z]+-[^_]+)*)_(?P<suffix>\w+)"
)
BIDS_SUFFIXES = {"t2w": "T2", "adc": "ADC", "dwi": "DIFFUSION", "trace": "TRACEW", "hbv": "TRACEW", "highb": "TRACEW"}
"""The image type that each stands for."""
WORD = re.compile(r"[A-Za-z0-9]+")
SERIES_WORD = re.compile(r"t2w?|adc|dwi|hbv|trace|b(0|50|[1-9]\d?00)|ax|tra|sag|cor|ph|real|imaginary", re.IGNORECASE)
"""Words that tell a study's files apart, whether a person or dcm2niix added them."""
IDENTIFYING_FIELDS = ("PatientID", "PatientName", "StudyInstanceUID")

Groups = list[tuple[Place, list[Converted]]]


def bids_sessions(volumes: Iterable[InputFile]) -> Groups:
    """The volumes of each BIDS session that has an `anat` folder, with its derivatives."""
    sessions: defaultdict[Place, list[Converted]] = defaultdict(list)
    for file in volumes:
        name, folders = BIDS_NAME.fullmatch(volume_stem(file.location.name) or ""), file.location.parent.parts
        if not name or name["subject"] not in folders:
            continue
        above = folders[: folders.index(name["subject"])]
        is_derived = "derivatives" in above[-2:]
        root = Path(*above[: len(above) - above[::-1].index("derivatives") - 1] if is_derived else above)
        sessions[Place(root, name["case"])].append(_bids_volume(file, name, is_derived=is_derived))
    return [
        (place, files) for place, files in sessions.items() if any(f.file.location.parent.name == "anat" for f in files)
    ]


def dcm2niix_studies(volumes: Sequence[InputFile]) -> Groups:
    """Volumes with sidecars, grouped by folder, by what their names share, and by patient where that is recorded."""
    groups: defaultdict[tuple[Place, tuple[str, ...]], list[Converted]] = defaultdict(list)
    for converted in map(Converted.of, volumes):
        if converted.fields:
            place = Place(converted.file.location.parent, _study_prefix(converted))
            groups[place, tuple(map(converted.text, IDENTIFYING_FIELDS))].append(converted)
    return [(place, files) for (place, _), files in groups.items()]


def study_of(place: Place, files: Sequence[Converted]) -> Study:
    """A file that cannot be read costs what its sidecar says it would have been: the case, or the high b-value scan."""
    case = CaseSource(name=place.case_name, identity=_identity(place, files[0]))
    stacks: list[Stack] = []
    for converted in files:
        _, kind = converted.outline()
        try:
            stacks += [] if kind is Kind.OTHER else converted.stacks()
        except InputError as error:
            if kind in (Kind.T2W, Kind.ADC):
                case = case.refused(error)
            elif kind is Kind.DIFFUSION:
                case = replace(case, hbv_fault=str(error))
    return Study(case=case, stacks=stacks, stored=stored_stack)


def _bids_volume(file: InputFile, name: re.Match[str], *, is_derived: bool) -> Converted:
    """Of derivatives, only an ADC in the scanner's own space is of use."""
    converted = Converted.of(file)
    suffix = name["suffix"].lower()
    is_of_use = suffix in BIDS_SUFFIXES and "_space-" not in name["entities"] and (suffix == "adc" or not is_derived)
    run = re.search(r"_run-(\d+)", name["entities"])
    defaults = {"SeriesNumber": run[1] if run else None, "SeriesDescription": f"{name['entities']}_{suffix}"}
    image_type = BIDS_SUFFIXES[suffix] if is_of_use else "LOCALIZER"
    return Converted(file, {**defaults, **converted.fields}, frozenset([image_type]))


def _study_prefix(converted: Converted) -> str:
    """A file's name without what belongs to its series: the description or protocol, the number, and suffixes."""
    name = f"_{'_'.join(WORD.findall(volume_stem(converted.file.location.name) or ''))}_"
    phrases = [converted.text(field) for field in ("SeriesDescription", "ProtocolName", "SequenceName")]
    for phrase in sorted(phrases, key=len, reverse=True):
        name = re.sub(f"_{'_'.join(WORD.findall(phrase))}_", "_", name, count=1, flags=re.IGNORECASE)
    words = [word for word in WORD.findall(name) if not SERIES_WORD.fullmatch(word)]
    numbers = [index for index, word in enumerate(words) if word.lstrip("0") == converted.text("SeriesNumber")]
    if numbers:
        del words[numbers[-1]]
    return "_".join(words)


def _identity(place: Place, converted: Converted) -> Identity | None:
    """Whose study it is, where the sidecar records that or a BIDS subject has sessions."""
    subject, has_session, _ = place.prefix.partition("_ses-")
    patient = subject if has_session else converted.text("PatientID")
    if not patient:
        return None
    return Identity(
        patient_id=patient,
        accession_number=converted.text("AccessionNumber"),
        study_uid=converted.text("StudyInstanceUID"),
        path=str(place.folder),
    )
