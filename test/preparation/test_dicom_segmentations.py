import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from cspca.errors import InputError
from cspca.phantom import phantom
from cspca_training.dataset import GlandSource
from cspca_training.labels.legend import Meaning
from cspca_training.labels.masks import mask_files, read_masks
from dicom_builder import T2W, series
from scribble_builder import read_back

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`case.dcm` has its lesion labelled as cspca labels its own. `image.dcm` is a slice of the T2."""
    folder, made = tmp_path_factory.mktemp("seg"), phantom()
    slices = list(series(made.exam.t2w, T2W, number=4))
    for dataset in slices:
        for keyword in (
            "PatientBirthDate",
            "PatientSex",
            "StudyID",
            "StudyTime",
            "StudyDate",
            "ReferringPhysicianName",
        ):
            dataset.setdefault(keyword, "")
    kinds = {"Lesion 1, score 0.83": codes.SCT.Lesion, "Prostate": codes.SCT.Prostate}
    hd.seg.Segmentation(
        source_images=slices,
        pixel_array=np.stack([made.lesion, made.gland], axis=-1),
        segmentation_type="BINARY",
        segment_descriptions=[
            hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, kind, "MANUAL")
            for number, (label, kind) in enumerate(kinds.items(), start=1)
        ],
        series_instance_uid=hd.UID(),
        series_number=300,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="example",
        manufacturer_model_name="example",
        software_versions="1",
        device_serial_number="1",
    ).save_as(folder / "case.dcm")
    pydicom.dcmwrite(folder / "image.dcm", slices[0], enforce_file_format=True)
    return folder


def test_a_segmentation_lands_on_the_voxels_that_it_was_made_from(folder, t2w_grid):
    assert list(mask_files(folder)) == ["case"]
    found = read_back(t2w_grid, lesion_mask=folder / "case.dcm")
    assert np.array_equal(found.truth.lesion.dense(t2w_grid.shape), phantom().lesion)
    assert np.array_equal(found.truth.gland.dense(t2w_grid.shape), phantom().gland)
    assert found.gland_source is GlandSource.MASK


def test_an_image_or_a_truncated_file_is_refused(folder, tmp_path):
    (tmp_path / "cut.dcm").write_bytes((folder / "case.dcm").read_bytes()[:-5000])
    for path in (folder / "image.dcm", tmp_path / "cut.dcm"):
        with pytest.raises(InputError, match=f"{path.name} is not a label file, or is damaged"):
            read_masks(path, Meaning.LESION)


def test_a_real_segmentation_of_gland_zone_lesion_and_normal_tissue(shared):
    masks = read_masks(shared / "data/ge_adc_with_seg/seg/1-1.dcm", Meaning.LESION)
    sizes = {meaning: region.voxels for meaning, region in masks.regions.items()}
    assert sizes == {"lesion": 118, "gland": 15306, "pz": 2158, "benign": 140}
