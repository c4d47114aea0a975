"""However a study is laid out and encoded, the same voxels are read."""

import logging
import pickle
import random
import shutil
from copy import deepcopy
from dataclasses import replace

import gdcm
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from cspca.errors import InputError
from cspca.readers.dicom import studies
from cspca.readers.discovery.search import find_cases
from cspca.readers.scans import read_exam
from dicom_builder import ADC, DWI, T2W, enhanced, save, series, write_series, write_study
from readers.images import SCANS, assert_same_image, assert_same_scans, each_scan, mapped, only_case, voxels


@pytest.fixture(scope="module")
def study(exam):
    """Data sets by scan. Copy them before changing them."""
    hbv = series(exam.hbv, DWI, number=8, b_value=1400)
    return {"t2w": series(exam.t2w, T2W, number=4), "adc": series(exam.adc, ADC, number=7), "hbv": hbv}


def everything(study):
    return deepcopy([dataset for datasets in study.values() for dataset in datasets])


def read(folder):
    return only_case(folder).read().exam


def test_real_studies_flattened_under_random_names_equal_their_mha_twins(shared, tmp_path):
    paths = sorted((shared / "data/dicom").rglob("*.dcm"))
    random.Random(0).shuffle(paths)
    for number, path in enumerate(paths):
        (tmp_path / f"{number:03}").symlink_to(path)
    cases = {case.identity.patient_id: case for case in find_cases(tmp_path)}
    assert sorted(cases) == ["ProstateX-0000", "ProstateX-0001", "ProstateX-0006"]
    assert cases["ProstateX-0006"].read().exam.t2w.GetSize() == (384, 384, 19)
    for patient, twin in (("ProstateX-0000", "11373/11373_1001396"), ("ProstateX-0001", "10795/10795_1000811")):
        expected = read_exam(**{scan: shared / f"data/exams/{twin}_{scan}.mha" for scan in SCANS})
        assert_same_scans(cases[patient].read().exam, expected, mm=1e-6)
    choice = cases["ProstateX-0001"].choices["t2w"]
    assert (choice.source, choice.alternatives) == ('series 10 "t2_tse_tra"', ('series 6 "t2_tse_tra"',))
    assert choice.reason.endswith("the latest of 2")


def test_patients_are_told_apart_at_any_depth_with_copies_and_in_zips(exam, tmp_path):
    other = each_scan(exam, lambda image: image + 1)
    write_study(tmp_path / "in/a/b/c/d", exam, study="1")
    paths = write_study(tmp_path / "in/a/b/c/d", other, study="2")
    for number, path in enumerate(paths["t2w"][::-1], 1):
        shutil.copy(path, tmp_path / f"in/{number:03}.dcm")
    shutil.make_archive(tmp_path / "zipped/export", "zip", tmp_path / "in")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for source in ("in", "zipped", "zipped/export.zip"):
        cases = {case.identity.patient_id: pickle.loads(pickle.dumps(case)) for case in find_cases(tmp_path / source)}
        assert_same_scans(cases.pop("P1").read().exam, exam)
        assert_same_scans(cases.pop("P2").read().exam, other)
        assert not cases
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_dicomdir_is_read_like_any_folder(exam, study, tmp_path):
    disc = FileSet()
    for dataset in everything(study):
        disc.add(dataset)
    disc.write(tmp_path)
    assert (tmp_path / "DICOMDIR").exists()
    assert_same_scans(read(tmp_path), exam)


def test_the_t2s_instances_come_in_slice_order_without_pixels(study, tmp_path):
    save(tmp_path, everything(study))
    datasets = only_case(tmp_path).read().t2w_datasets
    assert [each.SOPInstanceUID for each in datasets] == [each.SOPInstanceUID for each in study["t2w"]]
    assert not any("PixelData" in each for each in datasets)


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEG2000Lossless", "JPEGLSLossless", "RLELossless"])
def test_compressed_pixels_are_decoded(exam, study, tmp_path, syntax):
    for path in save(tmp_path, everything(study)):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_same_scans(read(tmp_path), exam)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        None,
    ],
)
def test_every_plain_encoding_is_read_past_sequences_and_long_headers(exam, study, tmp_path, syntax):
    for number, dataset in enumerate(everything(study)):
        inner, outer = Dataset(), Dataset()
        inner.ImagePositionPatient = [1, 2, 3]
        outer.PlanePositionSequence, outer.SeriesNumber = [inner], 99
        dataset.ReferencedImageSequence, dataset.RequestAttributesSequence = [deepcopy(inner)] * 2, [outer]
        for element in (each for each in dataset.iterall() if each.VR == "SQ"):
            element.is_undefined_length = True
            for item in element.value:
                item.is_undefined_length_sequence_item = True
        dataset.private_block(0x29, "Maker", create=True).add_new(0x10, "OB", b"\xff" * 40_000)
        if syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
        if syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
            pydicom.dcmwrite(tmp_path / str(number), dataset, enforce_file_format=True)
        else:
            del dataset.file_meta
            pydicom.dcmwrite(tmp_path / str(number), dataset, implicit_vr=True)
    assert_same_scans(read(tmp_path), exam)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_enhanced_frames_are_ordered_by_position_and_split_by_b_value(exam, study, tmp_path, syntax):
    low = series(exam.hbv * 3, DWI, number=8, b_value=50)
    adc = series(exam.adc, ADC, number=7, slopes=[0.5, 1] * 5)
    files = [enhanced(study["t2w"][::-1]), enhanced(adc), enhanced([*low[:4], *study["hbv"], *low[4:]])]
    for dataset in files:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset["SharedFunctionalGroupsSequence"].is_undefined_length = True
    save(tmp_path, files)
    case = only_case(tmp_path).read()
    assert_same_scans(case.exam, exam)
    assert [dataset.NumberOfFrames for dataset in case.t2w_datasets] == [10]


@pytest.mark.parametrize("signed", [False, True])
def test_unused_high_bits_are_dropped_as_pydicom_drops_them(study, tmp_path, signed):
    datasets = everything(study)
    for dataset in datasets[:10]:
        stored = dataset.pixel_array | np.uint16(0x5000)
        stored[0, 0] = 0xFFF
        dataset.PixelData, dataset.BitsStored, dataset.HighBit = stored.tobytes(), 12, 11
        dataset.PixelRepresentation = int(signed)
    expected = np.stack([pydicom.dcmread(path).pixel_array for path in save(tmp_path, datasets)[:10]])
    assert expected[0, 0, 0] == (-1 if signed else 4095)
    np.testing.assert_array_equal(voxels(read(tmp_path).t2w), expected)


def test_a_file_that_is_replaced_after_the_search_is_refused(study, tmp_path):
    paths = save(tmp_path, everything(study))
    case = only_case(tmp_path)
    shutil.copy(paths[0], paths[1])
    with pytest.raises(InputError, match="Series 4"):
        case.read()


def test_slopes_that_differ_by_slice_or_are_tiny_are_applied(exam, tmp_path):
    t2w = mapped(exam.t2w, lambda values: values + np.arange(10)[:, None, None] % 2 / 2)
    write_series(tmp_path, t2w, T2W, number=1, slopes=[1, 0.5] * 5)
    write_series(tmp_path, mapped(exam.adc, lambda values: values * 1e-6), ADC, number=2, slopes=1e-6)
    found = read(tmp_path)
    assert_same_image(found.t2w, t2w)
    np.testing.assert_allclose(voxels(found.adc) * found.adc_factor, voxels(exam.adc), rtol=1e-5)


def test_a_missing_slice_is_filled_in_its_true_place_and_recorded(exam, study, tmp_path):
    save(tmp_path, everything(study))[4].unlink()
    found, expected = read(tmp_path), voxels(exam.t2w).astype(float)
    expected[4] = (expected[3] + expected[5]) / 2
    assert_same_image(found.t2w, mapped(exam.t2w, lambda _: expected))
    assert found.notes[0] == 'Series 4 "t2_tse_tra" lacks slice 5 of 10, which was filled from its neighbours.'


def shifted(datasets, offsets):
    datasets = deepcopy(datasets)
    for dataset, offset in zip(datasets, offsets, strict=True):
        dataset.ImagePositionPatient = np.add(dataset.ImagePositionPatient, offset).round(5).tolist()
    return datasets


FAULTS = {
    "lacks too many slices": lambda t2w, tall: t2w[:4] + t2w[6:],
    "lacks too many slices to fill": lambda t2w, tall: tall[::2],
    "has unevenly spaced slices": lambda t2w, tall: shifted(
        t2w, [np.cross(*np.reshape(t2w[0].ImageOrientationPatient, (2, 3))) * (i > 4) for i in range(10)]
    ),
    "is sheared": lambda t2w, tall: shifted(t2w, [(0.5 * index, 0, 0) for index in range(10)]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_stack_that_is_not_one_even_volume_is_refused_and_never_stretched(exam, study, tmp_path, cause):
    tall = series(sitk.MirrorPad(exam.t2w, (0, 0, 0), (0, 0, 8)), T2W, number=4, copy=1)
    save(tmp_path, [*FAULTS[cause](study["t2w"], tall), *study["adc"]])
    assert only_case(tmp_path).refusal.startswith(f'Series 4 "t2_tse_tra" {cause}')


def test_a_header_that_claims_a_huge_volume_is_refused_before_decoding(exam, tmp_path):
    write_study(tmp_path, exam, tags={"Rows": 60000, "Columns": 60000})
    assert "claims 60000 x 60000 x 10 voxels" in only_case(tmp_path).refusal


def test_no_damaged_file_stops_the_search(exam, study, tmp_path):
    save(tmp_path, everything(study))
    content = write_series(tmp_path / "damaged", exam.adc[:8, :8, :], ADC, number=1, study="2")[0].read_bytes()
    chance = random.Random(0)
    for number in range(300):
        damaged = bytearray(content[: chance.choice([len(content), chance.randrange(len(content))])])
        for _ in range(chance.randrange(8) if damaged else 0):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / f"damaged/{number}").write_bytes(damaged)
    (good,) = [case for case in find_cases(tmp_path) if not case.refusal]
    assert_same_scans(good.read().exam, exam)


def test_only_the_identity_says_whose_study_it_is(exam, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    tags = {"PatientName": "Müller^Jürgen", "PatientID": "X0042", "SeriesDescription": "MÜLLER 19500102 X0042\n<b>"}
    paths = write_study(tmp_path / "Müller Jürgen 19500102", exam, tags=tags)
    paths["adc"][3].write_bytes(paths["adc"][3].read_bytes()[:-100])
    case = only_case(tmp_path)
    with pytest.raises(InputError, match=r"Series 7 .* truncated, damaged") as refusal:
        case.read()
    shown = f"{replace(case, identity=None, scans={})} {refusal.value} {caplog.text} {capfd.readouterr()}".lower()
    assert [word for word in ("müller", "jürgen", "19500102", "x0042", "\\n", ".dcm") if word in shown] == []
    assert refusal.value.__cause__ is None
    assert (case.identity.patient_id, case.identity.accession_number) == ("X0042", "A1")
    assert (case.identity.patient_name, case.identity.study_date) == ("Müller, Jürgen", "2024-01-02")
    assert case.identity.path == str(tmp_path / "Müller Jürgen 19500102")


def test_two_patients_under_one_study_uid_are_refused(exam, study, tmp_path):
    save(tmp_path, study["t2w"])
    write_series(tmp_path, exam.adc, ADC | {"PatientID": "other"}, number=7)
    assert "several patient IDs" in only_case(tmp_path).refusal


@pytest.mark.parametrize("form", ["defined length", "undefined length", "enhanced", "beside a rescale slope"])
def test_a_slope_in_the_real_world_value_mapping_is_applied_once(exam, study, tmp_path, form):
    adc, mapping = series(exam.adc, ADC, number=7, slopes=0.5), Dataset()
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = 0.5, 0.0
    for dataset in adc if form != "beside a rescale slope" else ():
        del dataset.RescaleSlope, dataset.RescaleIntercept
    if form == "enhanced":
        adc = [enhanced(adc)]
    for holder in adc[0].SharedFunctionalGroupsSequence if form == "enhanced" else adc:
        holder.RealWorldValueMappingSequence = [mapping]
        holder["RealWorldValueMappingSequence"].is_undefined_length = form == "undefined length"
    save(tmp_path, [*deepcopy(study["t2w"]), *adc])
    assert_same_image(read(tmp_path).adc, exam.adc, atol=0.5)


def test_copies_under_new_uids_are_dropped_and_different_images_at_one_position_refused(exam, study, tmp_path):
    copies = series(exam.t2w, T2W, number=4, copy=1)[2:4] + series(exam.adc, ADC, number=7, copy=1)
    save(tmp_path, everything(study) + copies)
    case = only_case(tmp_path).read()
    assert_same_scans(case.exam, exam)
    assert len(case.t2w_datasets) == 10
    save(tmp_path, series(exam.t2w + 1, T2W, number=4, copy=2)[:3])
    with pytest.raises(InputError, match=r"Series 4 .* has several different images"):
        read(tmp_path)


def test_files_that_each_have_a_series_uid_are_stacked_by_series_number(exam, study, tmp_path):
    datasets = everything(study)
    for dataset in datasets:
        dataset.SeriesInstanceUID = dataset.SOPInstanceUID
    save(tmp_path, datasets)
    assert_same_scans(read(tmp_path), exam)
    for number, dataset in enumerate(datasets):
        dataset.SeriesNumber = number
    save(tmp_path, datasets)
    assert "every image has a series UID and number of its own" in only_case(tmp_path).refusal


@pytest.mark.parametrize("syntax", [uid.JPEGExtended12Bit, uid.MPEG2MPML])
def test_a_compression_that_has_no_decoder_is_named(study, tmp_path, syntax):
    datasets = everything(study)
    for dataset in datasets[10:20]:
        dataset.PixelData, dataset.BitsStored = encapsulate([b"\xff\xd8\xff\xd9"]), 12
        dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
    save(tmp_path, datasets)
    with pytest.raises(InputError, match=f"Series 7 .* is compressed as {syntax.name[:10]}") as refusal:
        read(tmp_path)
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("fault", ["lacks too many slices", "truncated"])
def test_a_faulty_high_b_series_is_left_out_with_a_note(study, tmp_path, fault):
    paths = save(tmp_path, everything(study))[24:26]
    for path in paths:
        path.write_bytes(path.read_bytes()[: -100 if fault == "truncated" else 0])
    found = read(tmp_path)
    assert found.hbv is None
    assert sum("Series 8" in note and fault in note for note in found.notes) == 1


def test_worker_processes_find_the_same_cases(study, tmp_path, monkeypatch):
    save(tmp_path, everything(study))
    monkeypatch.setattr(studies, "FILES_PER_JOB", 7)
    alone, shared = only_case(tmp_path), only_case(str(tmp_path), workers=2)
    assert (shared.identity, shared.fingerprint) == (alone.identity, alone.fingerprint)
