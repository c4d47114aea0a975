"""Sidecars, BIDS names, .bval files and nnU-Net's list of channels say what each volume is."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from cspca.readers.discovery.search import find_cases
from readers.images import assert_same_image, assert_same_scans, each_scan, mapped, only_case, write_volumes

T2W = {"SeriesDescription": "t2_tse_tra", "ImageType": ["ORIGINAL", "M"], "EchoTime": 0.104, "RepetitionTime": 5.6}
DWI = {"SeriesDescription": "ep2d diff", "ImageType": ["DERIVED", "DIFFUSION", "TRACEW"], "EchoTime": 0.063}
ADC = DWI | {"SeriesDescription": "ep2d diff_ADC", "ProtocolName": "ep2d diff", "ImageType": ["DERIVED", "ADC"]}


def write(path, image, sidecar=None, b_values=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path.with_suffix(".nii"))
    if sidecar:
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    if b_values:
        path.with_suffix(".bval").write_text(b_values)


def diffusion(exam):
    """Volumes at b = 0, 1400 and 700, of which the first and last give the exam's ADC."""
    low, middle = (mapped(exam.adc, lambda adc, b=b: 20_000 * np.exp(-b * adc * 1e-6)) for b in (0, 700))
    return sitk.JoinSeries([low, mapped(exam.hbv, lambda values: values), middle])


def write_dcm2niix(folder, exam, pattern):
    volumes = {
        3: (exam.t2w + 1, T2W | {"SeriesDescription": "t1_tse", "EchoTime": 0.011}),
        4: (exam.t2w, T2W),
        6: (diffusion(exam), DWI),
        7: (exam.adc, ADC),
        9: (exam.t2w + 2, T2W | {"ScanOptions": "SAT1\\SFS"}),
    }
    for number, (image, fields) in volumes.items():
        description = fields["SeriesDescription"].replace(" ", "_")
        name = pattern.format(s=number, d=description, p=description.removesuffix("_ADC"))
        write(folder / name, image, fields | {"SeriesNumber": number}, "0 1405 700" if number == 6 else None)


@pytest.mark.parametrize(("pattern", "name"), [("{s}_{d}", "in"), ("p4_{p}_20240102_{s}", "p4_20240102")])
def test_dcm2niix_output_is_chosen_from_as_dicom_is(exam, tmp_path, pattern, name):
    write_dcm2niix(tmp_path / "in", exam, pattern)
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    for source in (tmp_path / "in", archive):
        case = only_case(source)
        assert (case.name, case.is_dicom) == (name, False)
        assert_same_scans(case.read().exam, exam)
    (tmp_path / "series.csv").write_text(f"case,t2w\n{name},9")
    assert_same_image(only_case(tmp_path / "in", series=tmp_path / "series.csv").read().exam.t2w, exam.t2w + 2)


def test_patients_converted_into_one_folder_are_not_mixed(exam, tmp_path):
    other = each_scan(exam, lambda image: image + 1)
    write_dcm2niix(tmp_path, exam, "4_{d}_{s}")
    write_dcm2niix(tmp_path, other, "7_{d}_{s}")
    write(tmp_path / "8_t2_tse_tra_4", exam.t2w, T2W | {"SeriesNumber": 4})
    first, second, third = find_cases(tmp_path)
    assert_same_scans(first.read().exam, exam)
    assert_same_scans(second.read().exam, other)
    assert "no axial ADC map" in third.refusal
    assert "diff" not in third.refusal


def test_a_damaged_converted_volume_costs_what_it_would_have_been(exam, tmp_path):
    write_dcm2niix(tmp_path, exam, "{s}_{d}")
    (tmp_path / "3_t1_tse.nii").write_bytes(b"")
    (tmp_path / "6_ep2d_diff.bval").write_text("0 700")
    assert any("2 b-values for 3 volumes" in note for note in only_case(tmp_path).read().exam.notes)
    (tmp_path / "7_ep2d_diff_ADC.nii").write_bytes(b"")
    assert only_case(tmp_path).refusal.startswith("7_ep2d_diff_ADC.nii is empty")


def test_a_sidecar_that_contradicts_a_name_is_believed(exam, tmp_path):
    write(tmp_path / "t2w", exam.t2w, T2W)
    write(tmp_path / "adc", exam.adc, ADC)
    write(tmp_path / "dwi", exam.adc, ADC)
    assert "dwi.nii is an ADC map by its sidecar" in only_case(tmp_path).hbv_fault
    write(tmp_path / "adc", exam.hbv, DWI)
    assert "adc.nii is a diffusion scan by its sidecar" in only_case(tmp_path).refusal


def test_bids_sessions_are_cases(exam, tmp_path):
    for case in ("sub-01", "sub-02_ses-a"):
        folder = case.replace("_", "/")
        write(tmp_path / folder / f"anat/{case}_T1w", exam.t2w + 1)
        write(tmp_path / folder / f"anat/{case}_acq-ax_run-1_T2w", exam.t2w + 1)
        write(tmp_path / folder / f"anat/{case}_acq-ax_run-2_T2w", exam.t2w)
        write(tmp_path / folder / f"dwi/{case}_dwi", diffusion(exam), b_values="0 1400 700")
    write(tmp_path / "sub-01/dwi/sub-01_ADC", exam.adc)
    write(tmp_path / "derivatives/maps/sub-02/ses-a/dwi/sub-02_ses-a_ADC", exam.adc)
    write(tmp_path / "derivatives/maps/sub-02/ses-a/anat/sub-02_ses-a_run-3_desc-smooth_T2w", exam.t2w + 2)
    (tmp_path / "participants.tsv").write_text("participant_id\tpsa\nsub-01\t4\nsub-02\t5")
    cases = find_cases(tmp_path, clinical=tmp_path / "participants.tsv")
    assert [(case.name, case.clinical.psa) for case in cases] == [("sub-01", 4), ("sub-02_ses-a", 5)]
    for case in cases:
        assert_same_scans(case.read().exam, exam)


def test_4d_diffusion_gives_the_high_b_scan_and_if_need_be_the_adc(exam, tmp_path):
    write(tmp_path / "t2", exam.t2w)
    write(tmp_path / "dwi", diffusion(exam), b_values="0 1400 700\n")
    (tmp_path / "cases.csv").write_text("t2,dwi\nt2.nii,dwi.nii")
    for source in (tmp_path, tmp_path / "t2.nii", tmp_path / "cases.csv"):
        assert_same_scans(only_case(source).read().exam, exam, atol=0.01)


HIGH_B_FAULTS = {
    "is empty": lambda path, exam: path.write_bytes(b""),
    "could each be": lambda path, exam: shutil.copy(path, path.with_name("case_dwi.nii")),
    ".bval file beside it": lambda path, exam: write(path, diffusion(exam)),
    "has only b = 50": lambda path, exam: write(path, exam.hbv, b_values="50"),
    "cannot be read as a list": lambda path, exam: write(path, exam.hbv, b_values="high"),
}


@pytest.mark.parametrize("cause", HIGH_B_FAULTS)
def test_any_fault_of_the_high_b_scan_leaves_it_out_with_a_note(exam, tmp_path, cause):
    *_, hbv = write_volumes(exam, tmp_path, "case_{}.nii")
    HIGH_B_FAULTS[cause](hbv, exam)
    found = only_case(tmp_path).read().exam
    assert found.hbv is None
    assert sum(cause in note for note in found.notes) == 1


def test_a_manifests_missing_high_b_file_is_left_out(exam, tmp_path):
    write_volumes(exam, tmp_path, "{}.nii")
    (tmp_path / "cases.csv").write_text("t2w,adc,hbv\nt2w.nii,adc.nii,gone.nii")
    assert any("hbv on line 2 is not a file" in note for note in only_case(tmp_path / "cases.csv").read().exam.notes)


@pytest.mark.parametrize(
    ("names", "channels"),
    [
        (["T2", "ADC", "Ktrans"], [0, 1]),
        (["ADC", "DWI_b50", "DWI_b1400", "T2W"], [3, 0, 2]),
        (["T2W", "CT", "HBV"], [0, 1, 2]),
        (["zscore", "noNorm", "zscore"], [0, 1, 2]),
        (["T2", "T1", "Ktrans"], []),
    ],
)
def test_a_tasks_channels_are_what_its_description_says(tmp_path, names, channels):
    (tmp_path / "imagesTr").mkdir()
    for channel in range(len(names)):
        (tmp_path / f"imagesTr/p_{channel:04}.nii").touch()
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": dict(enumerate(names))}))
    case = only_case(tmp_path / "imagesTr")
    assert [choice.source for choice in case.choices.values()] == [f"p_{channel:04}.nii" for channel in channels]
    assert ("names no ADC map" in (case.refusal or "")) == (not channels)


def test_a_decathlon_task_has_its_channels_in_one_file(exam, tmp_path):
    t2w = sitk.Cast(exam.t2w, sitk.sitkFloat32)
    adc = sitk.Cast(sitk.Resample(exam.adc, exam.t2w), sitk.sitkFloat32)
    write(tmp_path / "imagesTr/prostate_07", sitk.JoinSeries([t2w, adc]))
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "T2", "1": "ADC"}}))
    for scan, expected in zip(only_case(tmp_path).scans.values(), (t2w, adc), strict=True):
        assert_same_image(scan.read().image, expected)


def test_a_zip_beside_what_was_unpacked_from_it_adds_no_case(exam, tmp_path):
    for name in ("1_1", "2_2", "3_3"):
        write_volumes(exam, tmp_path / "in/images", f"{name[0]}/{name}_{{}}.mha")
    shutil.make_archive(tmp_path / "in/fold0", "zip", tmp_path / "in/images")
    (tmp_path / "in/images/2/2_2_adc.mha").unlink()
    write_volumes(each_scan(exam, lambda image: image + 1), tmp_path / "in/images", "3/3_3_{}.mha")
    cases = find_cases(tmp_path / "in")
    assert [(case.name, case.refusal, bool(case.paths)) for case in cases] == [
        ("1_1", None, True),
        ("2_2", None, False),
        ("fold0.zip_3_3_3", None, False),
        ("images_3_3_3", None, True),
    ]
