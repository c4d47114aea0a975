"""Which series are chosen, and why."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from cspca.errors import InputError
from cspca.imaging.geometry import Geometry
from cspca.readers.discovery.search import find_cases
from dicom_builder import ADC, DCE, DWI, T2W, save, series, uid, write_series, write_study
from readers.images import assert_same_image, assert_same_scans, mapped, moved, only_case, voxels

PHILIPS_DWI = DWI | {"ImageType": ["ORIGINAL", "PRIMARY", "M_SE", "M", "SE"], "ScanningSequence": "SE", "EchoTime": 80}
BLANK = {"SeriesDescription": ""}


def turned(image, axis, degrees):
    rotation = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    return moved(image, rotation=rotation, about=Geometry.of(image).centre)


def respaced(image, spacing):
    image = sitk.Image(image)
    image.SetSpacing(spacing)
    return image


def weighted(exam, b_value):
    """The diffusion image that the exam's ADC gives."""
    return mapped(exam.adc, lambda adc: 20_000 * np.exp(-b_value * adc * 1e-6))


def numbers(case):
    assert case.refusal is None
    return [int(choice.source.split()[1]) for choice in case.choices.values()]


@pytest.mark.parametrize("description", [None, "", "横断位"])
def test_all_else_in_a_study_is_left_out_whatever_the_descriptions(exam, tmp_path, description):
    named = {} if description is None else {"SeriesDescription": description}
    write_study(tmp_path, exam, tags=named)
    small = exam.t2w[:8, :8, :]
    others = [
        (turned(small, "y", 90), T2W),
        (turned(small, "x", 90), T2W),
        (small[:, :, :3], T2W),
        (small, T2W | {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        (small, DCE),
        (small, T2W | {"EchoTime": 11, "RepetitionTime": 600}),
        (small, T2W | {"ScanOptions": "FS"}),
        (small, ADC | {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "EADC"]}),
        (small, T2W | {"Modality": "SR"}),
        (small, T2W | {"ImageType": ["DERIVED", "SECONDARY"], "ImagePositionPatient": None}),
    ]
    for number, (image, tags) in enumerate(others, 20):
        write_series(tmp_path, image, tags | named, number=number)
    write_series(tmp_path, turned(exam.t2w, "y", 90)[:, :, :1], T2W | named, number=4, copy=1)
    case = only_case(tmp_path)
    assert [choice.alternatives for choice in case.choices.values()] == [(), (), ()]
    assert_same_scans(case.read().exam, exam)


def test_a_real_study_needs_no_descriptions_or_private_elements(shared, tmp_path):
    for number, path in enumerate((shared / "data/dicom/ProstateX-0001").rglob("*.dcm")):
        dataset = pydicom.dcmread(path)
        dataset.SeriesDescription = dataset.ProtocolName = ""
        dataset.remove_private_tags()
        dataset.save_as(tmp_path / str(number))
    case = only_case(tmp_path)
    assert numbers(case) == [10, 8, 7]
    assert case.choices["hbv"].source == "series 7 at b = 800"


RIVALS = {
    "thinnest slices": lambda t2w: (respaced(t2w, (0.7, 0.7, 5)), {}),
    "finest pixels": lambda t2w: (respaced(t2w, (1.1, 1.1, 3)), {}),
    "2D, not 3D": lambda t2w: (respaced(t2w, (0.7, 0.7, 1)), {}),
    "acquired, not reformatted": lambda t2w: (t2w, {"ImageType": ["DERIVED", "SECONDARY", "MPR"]}),
    "parallel to the diffusion scans": lambda t2w: (turned(t2w, "y", 20), {}),
    "lies with the diffusion scans": lambda t2w: (moved(t2w, by=(0, 0, 200)), {}),
    "lies with the diffusion": lambda t2w: (t2w, {"FrameOfReferenceUID": uid("moved")}),
}


@pytest.mark.parametrize("reason", RIVALS)
def test_a_better_t2_beats_a_later_one(exam, tmp_path, reason):
    write_study(tmp_path, exam)
    image, tags = RIVALS[reason](exam.t2w)
    write_series(tmp_path, image, T2W | tags, number=9)
    choice = only_case(tmp_path).choices["t2w"]
    assert (choice.source, choice.alternatives) == ('series 4 "t2_tse_tra"', ('series 9 "t2_tse_tra"',))
    assert reason in choice.reason


@pytest.fixture
def repeated(exam, tmp_path):
    """A study whose T2 and ADC were both acquired again, under lower series numbers."""
    write_study(tmp_path / "in", exam, tags={"SeriesTime": "0900"})
    write_series(tmp_path / "in", exam.t2w + 1, T2W | {"SeriesTime": "0930"}, number=1)
    write_series(tmp_path / "in", exam.adc + 1, ADC | {"SeriesTime": "0935"}, number=2)
    return tmp_path / "in"


def test_the_latest_is_chosen_unless_the_user_names_another(exam, repeated, tmp_path):
    case, table = only_case(repeated), tmp_path / "series.csv"
    assert numbers(case) == [1, 2, 8]
    assert case.choices["adc"].alternatives == ('series 7 "ep2d_diff_tra_ADC"',)
    table.write_text(f"case,t2w,adc\n{case.name},4.0,{uid('1', 7)}")
    overridden = only_case(repeated, series=table)
    assert_same_scans(overridden.read().exam, exam)
    assert overridden.choices["t2w"].reason == "named in the series table"
    assert overridden.fingerprint != case.fingerprint
    table.write_text("accession_number,t2w,hbv\nA1,,skip")
    assert numbers(only_case(repeated, series=table)) == [1, 2]


def test_a_wrong_override_is_never_ignored(repeated, tmp_path):
    table = tmp_path / "series.csv"
    table.write_text("patient_id,t2w\nP1,5")
    assert "asks for series 5, but the study has series 1" in only_case(repeated, series=table).refusal
    table.write_text("patient_id,t2w,adc\nP1,7,4")
    with pytest.raises(InputError, match="swap them"):
        only_case(repeated, series=table).read()
    table.write_text("patient_id,t2w\nP2,4")
    with pytest.raises(InputError, match="line 2 names no study"):
        find_cases(repeated, series=table)


def test_series_that_no_header_tells_apart_must_have_the_same_pixels(exam, tmp_path):
    write_study(tmp_path, exam)
    write_series(tmp_path, exam.t2w, T2W | {"SeriesInstanceUID": uid("again")}, number=4, copy=1)
    assert_same_scans(only_case(tmp_path).read().exam, exam)
    write_series(tmp_path, exam.t2w + 1, T2W | {"SeriesInstanceUID": uid("again")}, number=4, copy=1)
    with pytest.raises(InputError, match="are equally good as the axial T2"):
        only_case(tmp_path).read()


UNFIT_T2S = {
    "is sagittal": lambda t2w: (turned(t2w, "y", 90), {}),
    "has slices of 8 mm, over the limit of 5.5 mm": lambda t2w: (respaced(t2w, (0.7, 0.7, 8)), {}),
    "has pixels of 1.5 mm": lambda t2w: (respaced(t2w, (1.5, 1.5, 3)), {}),
    "has only 5 of the 8 slices": lambda t2w: (t2w[:, :, :5], {}),
    "is fat-suppressed": lambda t2w: (t2w, {"ScanOptions": "SFS"}),
    "is not T2-weighted (TE 11 ms, TR 600 ms)": lambda t2w: (t2w, {"EchoTime": 11, "RepetitionTime": 600}),
}


@pytest.mark.parametrize("reason", UNFIT_T2S)
def test_a_refusal_says_why_each_series_is_no_t2(exam, tmp_path, reason):
    image, tags = UNFIT_T2S[reason](exam.t2w[:8, :8, :])
    write_series(tmp_path, image, T2W | BLANK | tags, number=3)
    write_series(tmp_path, exam.adc, ADC | BLANK, number=7)
    refusal = only_case(tmp_path).refusal
    assert f"series 3 {reason}" in refusal
    assert "series 7 is an ADC map" in refusal


@pytest.mark.parametrize(
    ("tags", "chosen"),
    [
        ({"ScanOptions": ["SAT1", "SFS"]}, 4),
        ({"ScanOptions": "WE"}, 4),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "DIXON", "WATER"]}, 4),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "DIXON", "IN_PHASE"]}, 4),
        ({"SeriesDescription": "T2W_SPAIR"}, 4),
        ({"SeriesDescription": "Ax T2 FS"}, 4),
        ({"SeriesDescription": "Ax T2 FSE no FS"}, 9),
    ],
)
def test_a_later_t2_without_fat_does_not_displace_the_plain_one(exam, tmp_path, tags, chosen):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_series(tmp_path, exam.adc, ADC, number=7)
    write_series(tmp_path, exam.t2w, T2W | tags, number=9)
    assert numbers(only_case(tmp_path)) == [chosen, 7]


def write_acquisition(folder, exam, *, first, b_values, tags=None, map_tags=None):
    """A diffusion series, and its ADC map under the next number."""
    for b_value in b_values:
        write_series(folder, weighted(exam, b_value), DWI | BLANK | (tags or {}), number=first, b_value=b_value)
    if map_tags is not None:
        write_series(folder, exam.adc, ADC | BLANK | (tags or {}) | map_tags, number=first + 1)


@pytest.mark.parametrize("routine_first", [True, False])
@pytest.mark.parametrize(
    "sign", [{}, {"SequenceName": "*ep_b100_1400"}, {"SeriesDescription": "ADC 1400"}, {"DiffusionBValue": 1400.0}]
)
def test_the_adc_and_high_b_scan_come_from_the_routine_acquisition(exam, tmp_path, sign, routine_first):
    routine, other = (10, 20) if routine_first else (20, 10)
    write_series(tmp_path, exam.t2w, T2W, number=4)
    calculating = {"SeriesDescription": "diff_b50_800_calc1400_ADC"}
    write_acquisition(tmp_path, exam, first=routine, b_values=(50, 800), map_tags=calculating)
    write_acquisition(tmp_path, exam, first=other, b_values=() if sign else (100, 1400), map_tags=sign)
    assert numbers(only_case(tmp_path)) == [4, routine + 1, routine]


def test_a_patient_s_name_or_id_inside_a_description_does_not_change_the_choice(exam, tmp_path):
    patient = {"PatientName": "Dixon^Ann", "PatientID": "140"}
    write_series(tmp_path, exam.t2w, T2W | patient, number=4)
    write_series(tmp_path, exam.t2w, T2W | patient | {"SeriesDescription": "t2_tse_dixon_tra_in"}, number=5)
    write_series(tmp_path, exam.adc, ADC | patient | {"SeriesDescription": "ADC b1400"}, number=7)
    write_series(tmp_path, exam.adc, ADC | patient | {"SeriesDescription": "ADC"}, number=8)
    assert numbers(only_case(tmp_path)) == [4, 8]


def test_a_routine_adc_is_computed_rather_than_taking_another_acquisitions_high_b_map(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_acquisition(tmp_path, exam, first=20, b_values=(100, 1400), tags={"EchoTime": 88}, map_tags={})
    assert numbers(only_case(tmp_path)) == [4, 21, 20]
    write_acquisition(tmp_path, exam, first=10, b_values=(50, 800))
    assert only_case(tmp_path).choices["adc"].source == "the ADC computed from b = 50, 800 of series 10"


def test_only_a_true_repeat_wins_by_being_later_and_it_brings_its_own_high_b_scan(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_acquisition(tmp_path, exam, first=10, b_values=(50, 800), map_tags={})
    write_series(tmp_path, exam.hbv, DWI, number=12, b_value=1400)
    write_acquisition(tmp_path, exam, first=20, b_values=(50, 800), tags={"EchoTime": 88}, map_tags={})
    assert numbers(only_case(tmp_path)) == [4, 11, 12]
    write_acquisition(tmp_path, exam, first=30, b_values=(50, 800), map_tags={})
    assert numbers(only_case(tmp_path)) == [4, 31, 30]


def test_toshibas_untagged_images_are_b_zero(exam, tmp_path):
    toshiba = DWI | {"Manufacturer": "TOSHIBA_MEC", "ImageType": ["ORIGINAL", "PRIMARY", "GDC"]}
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_series(tmp_path, weighted(exam, 0), toshiba, number=6)
    write_series(tmp_path, weighted(exam, 800), toshiba, number=6, b_value=800)
    assert_same_image(only_case(tmp_path).read().exam.adc, exam.adc, atol=1)


def test_a_series_whose_b_values_were_stripped_is_named_unless_its_description_has_one(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_series(tmp_path, exam.adc, ADC, number=7)
    write_series(tmp_path, exam.hbv, DWI | BLANK, number=8)
    assert any("series 8 has no b-values" in note for note in only_case(tmp_path).read().exam.notes)
    write_series(tmp_path, exam.hbv, DWI | {"SeriesDescription": "DWI b=1400"}, number=8)
    assert_same_scans(only_case(tmp_path).read().exam, exam)


@pytest.mark.parametrize("tags", [{"BodyPartExamined": "BRAIN"}, {"PatientSex": "F"}])
def test_a_study_of_something_else_is_refused_unless_the_user_names_its_t2(exam, tmp_path, tags):
    write_study(tmp_path, exam, tags=tags)
    assert "is not of a prostate" in only_case(tmp_path).refusal
    (tmp_path / "series.csv").write_text("patient_id,t2w\nP1,4")
    assert numbers(only_case(tmp_path, series=tmp_path / "series.csv")) == [4, 7, 8]


def test_philips_diffusion_without_b_values_is_not_taken_for_a_t2(exam, tmp_path):
    write_series(tmp_path, respaced(exam.hbv, (1, 1, 3)), PHILIPS_DWI | BLANK, number=3)
    write_series(tmp_path, respaced(exam.adc, (1, 1, 3)), ADC | BLANK, number=7)
    assert "no usable axial T2" in only_case(tmp_path).refusal


def test_scans_in_different_frames_of_reference_are_refused_unless_every_series_has_its_own(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W | {"FrameOfReferenceUID": uid("before")}, number=4)
    write_series(tmp_path, exam.adc, ADC, number=7)
    assert numbers(only_case(tmp_path)) == [4, 7]
    write_series(tmp_path, exam.hbv, DWI, number=8, b_value=1400)
    assert "different frames of reference" in only_case(tmp_path).refusal


@pytest.mark.parametrize("name", ["Apparent Diffusion Coefficient (mm2/s)", "Mapa de ADC"])
def test_an_adc_is_known_by_its_description_where_the_image_type_is_silent(exam, tmp_path, name):
    processed = DWI | {"ImageType": ["DERIVED", "SECONDARY", "PROCESSED"]}
    write_series(tmp_path, exam.t2w, T2W | {"ScanningSequence": "RM"}, number=4)
    for number, description in enumerate([name, "Exponential ADC", "eADC", "Karte"], 600):
        write_series(tmp_path, exam.adc, processed | {"SeriesDescription": description}, number=number, b_value=1000)
    write_series(tmp_path, exam.hbv, PHILIPS_DWI | {"SeriesDescription": "DWI ADC"}, number=700, b_value=900)
    assert numbers(only_case(tmp_path)) == [4, 600, 700]


@pytest.mark.parametrize("syntax", [pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("vendor", ["standard", "siemens", "ge", "philips", "uih"])
def test_b_values_are_split_and_give_an_adc_where_there_is_none(exam, tmp_path, vendor, syntax):
    philips = vendor == "philips"
    datasets = series(exam.t2w, T2W, number=4, b_value=0 if philips else None, vendor=vendor)
    for b_value in (0, 800, 1400):
        image = weighted(exam, b_value if b_value < 1000 else 1200)
        datasets += series(image, (PHILIPS_DWI if philips else DWI) | BLANK, number=6, b_value=b_value, vendor=vendor)
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = syntax
    save(tmp_path, datasets)
    case = only_case(tmp_path)
    found = case.read().exam
    assert_same_image(found.adc, exam.adc, atol=1)
    assert_same_image(found.hbv, weighted(exam, 1200), atol=0.5)
    assert case.choices["adc"].source == "the ADC computed from b = 0, 800 of series 6"
    assert "computed from b = 0, 800" in found.notes[0]


def test_an_adc_is_computed_across_series_and_diffusion_directions(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_series(tmp_path, weighted(exam, 50), DWI, number=5, b_value=50)
    for direction, along in enumerate((700, 1000, 1300)):
        write_series(tmp_path, weighted(exam, along), DWI, number=6, b_value=1000, copy=direction)
    assert_same_image(only_case(tmp_path).read().exam.adc, exam.adc, atol=1)


def test_an_unknown_b_value_is_not_zero(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_series(tmp_path, weighted(exam, 400), DWI, number=6)
    write_series(tmp_path, weighted(exam, 800), DWI, number=6, b_value=800)
    assert "has only b = 800, and images with no b-value" in only_case(tmp_path).refusal


def test_another_makers_private_element_is_not_a_b_value(exam, tmp_path):
    write_series(tmp_path, exam.t2w, T2W, number=4)
    write_series(tmp_path, exam.adc, ADC, number=7)
    datasets = series(exam.hbv, DWI, number=8, b_value=1400, vendor="siemens")
    for dataset in datasets:
        dataset[0x0019, 0x0010].value = "GEMS_ACQU_01"
    save(tmp_path, datasets)
    assert numbers(only_case(tmp_path)) == [4, 7]


def test_the_adc_computed_from_a_real_study_agrees_with_the_scanners(shared, real_exam, tmp_path):
    (tmp_path / "series.csv").write_text("patient_id,adc\nProstateX-0000,6")
    case = only_case(shared / "data/dicom/ProstateX-0000", series=tmp_path / "series.csv")
    computed, scanner = voxels(case.read().exam.adc), voxels(real_exam.adc)
    assert np.median(np.abs(computed - scanner)[scanner > 0]) < 0.05 * np.median(scanner[scanner > 0])
    assert np.corrcoef(computed[scanner > 0], scanner[scanner > 0])[0, 1] > 0.99
