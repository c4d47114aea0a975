"""Three scans to one checked exam."""

from os import PathLike

import SimpleITK as sitk

from cspca.clinical import Clinical
from cspca.exam import Exam

ScanSource = str | PathLike[str] | sitk.Image


def read_exam(
    *,
    t2w: ScanSource,
    adc: ScanSource,
    hbv: ScanSource | None = None,
    clinical: Clinical | None = None,
    strict: bool = True,
) -> Exam:
    def read(source: ScanSource) -> sitk.Image:
        return source if isinstance(source, sitk.Image) else sitk.ReadImage(source)

    return Exam(t2w=read(t2w), adc=read(adc), hbv=None if hbv is None else read(hbv), clinical=clinical or Clinical())
