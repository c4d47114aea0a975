"""Detect clinically significant prostate cancer (csPCa) in biparametric MRI. Research software, not a medical device.

>>> from cspca import Detector
>>> prediction = Detector.load().predict(t2w="t2w.mha", adc="adc.mha")  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cspca.detector import Detector
    from cspca.errors import CspcaError
    from cspca.imaging.clinical import Clinical
    from cspca.imaging.lesion import Lesion
    from cspca.prediction import Prediction, Refusal

__all__ = ["Clinical", "CspcaError", "Detector", "Lesion", "Prediction", "Refusal"]
__version__ = "0.2.1"

_MODULES = {
    "Clinical": "imaging.clinical",
    "CspcaError": "errors",
    "Detector": "detector",
    "Lesion": "imaging.lesion",
    "Prediction": "prediction",
    "Refusal": "prediction",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `cspca --help` does not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'cspca' has no attribute {name!r}")
    return getattr(import_module(f"cspca.{_MODULES[name]}"), name)
