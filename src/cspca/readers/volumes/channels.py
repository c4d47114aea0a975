"""Which channel of an nnU-Net task is which scan, by its `dataset.json`."""

from collections.abc import Mapping

from cspca.errors import InputError
from cspca.imaging.scans import Scan
from cspca.readers.discovery.files import InputFile
from cspca.readers.series import descriptions
from cspca.readers.series.diffusion import HIGHEST_USUAL_B, LOWEST_HIGH_B

TASK_FILE = "dataset.json"
IMAGE_FOLDERS = {"imagestr", "imagests"}
USUAL_CHANNELS = dict(enumerate(Scan))
"""The order in which picai_prep writes them."""
NORMALISATIONS = {"ct", "mr", "mri", "zscore", "nonorm", "rescale_to_0_1"}
"""nnU-Net picks a channel's normalisation by its name, so these say nothing: picai_prep calls its ADC `CT`."""
NOT_THE_SCAN = descriptions.words(r"sag\w*|cor(onal)?|mask|seg\w*|low|star|e-?adc|exp\w*|fs|t2.?map")


def task_channels(volume: InputFile) -> dict[int, Scan] | None:
    """The scan in each channel that has one, if a `dataset.json` beside a volume or its folder names the channels."""
    for file in (volume.beside(TASK_FILE), volume.beside(f"../{TASK_FILE}")):
        if not file.exists():
            continue
        task = file.read_json()
        names = task.get("channel_names") or task.get("modality")
        if isinstance(names, list):
            names = {str(channel): name for channel, name in enumerate(names)}
        if not names or isinstance(names, str):
            return None
        if not isinstance(names, dict) or not all(map(str.isdecimal, names)):
            raise InputError(f'{TASK_FILE} does not number its channels: list them as {{"0": "T2", "1": "ADC"}}.')
        return _scans({int(channel): str(name) for channel, name in names.items()})
    return None


def _scans(names: Mapping[int, str]) -> dict[int, Scan]:
    named = {channel: _scan_called(name) for channel, name in names.items()}
    scans = {channel: scan for channel, scan in named.items() if scan}
    for channel, scan in USUAL_CHANNELS.items():
        # Beside a channel that is called ADC, one that is only called by its normalisation may be a mask.
        may_be_usual = scan is not Scan.HBV or Scan.ADC not in named.values()
        if may_be_usual and names.get(channel, "").lower() in NORMALISATIONS and scan not in scans.values():
            scans[channel] = scan
    for scan in (Scan.T2W, Scan.ADC):
        if scan not in scans.values():
            raise InputError(
                f"{TASK_FILE} names no {scan.noun} among its channels ({', '.join(names.values())}): "
                "name them T2, ADC and HBV, or list the files in a manifest."
            )
    high = [channel for channel, scan in scans.items() if scan is Scan.HBV]
    best = min(high, key=lambda channel: abs(_b_value(names[channel]) - HIGHEST_USUAL_B), default=None)
    return {channel: scan for channel, scan in scans.items() if scan is not Scan.HBV or channel == best}


def _scan_called(name: str) -> Scan | None:
    if NOT_THE_SCAN.search(name) or "*" in name:
        return None
    if descriptions.ADC.search(name):
        return Scan.ADC
    if descriptions.T2.search(name):
        return Scan.T2W
    is_diffusion = descriptions.DIFFUSION.search(name) or descriptions.HIGH_B.search(name)
    if (is_diffusion or descriptions.b_values_in(name)) and _b_value(name) >= LOWEST_HIGH_B:
        return Scan.HBV
    return None


def _b_value(name: str) -> int:
    return max(descriptions.b_values_in(name) or descriptions.round_numbers_in(name), default=LOWEST_HIGH_B)
