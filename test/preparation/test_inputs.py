import pytest
from msgspec.structs import asdict

from cspca.errors import InputError
from cspca.phantom import phantom
from cspca_training.dataset import Annotation
from cspca_training.labels import picai_labels
from cspca_training.preparation.exclusions import Reason
from cspca_training.preparation.inputs import find_inputs
from dicom_builder import T2W, write_series, write_study
from scribble_builder import read_back

MANIFEST = """\
case,patient,t2w,adc,lesion_mask,cspca,psa,prostate_volume
007,0012,a_t2w.mha,a_adc.mha,masks/a.nii.gz,yes,7.5,50
08,0012,a_t2w.mha,a_adc.mha,,no,,
9,13,a_t2w.mha,a_adc.mha,,,4.5,30
"""


def inputs(source, **options):
    return {case.name: case for case in find_inputs(source, **options)}


@pytest.fixture
def download(tmp_path, place, place_exam):
    for case in ("10000_1000000", "10000_1000001", "10002_1000002"):
        place_exam(tmp_path / "images" / case[:5], case)
        place("t2w", tmp_path / "images" / case[:5] / f"{case}_cor.mha")
        place("gland", tmp_path / "picai_labels" / picai_labels.GLANDS / f"{case}.nii.gz")
    lesions = tmp_path / "picai_labels" / picai_labels.EXPERT_LESIONS
    place("empty", lesions / "resampled/10000_1000000.nii.gz")
    place("lesion", lesions / "Pooch25/10000_1000001.nii.gz")
    place("lesion", lesions / "Pooch25/10003_1000003.nii.gz")
    (marksheet := tmp_path / "picai_labels" / picai_labels.MARKSHEET).parent.mkdir()
    marksheet.write_text("patient_id,study_id,psad,case_csPCa\n10000,1000001,0.3,YES\n10002,1000002,,NO\n")
    return tmp_path


@pytest.mark.parametrize("source", [".", "images"])
@pytest.mark.parametrize("simulated", [False, True])
def test_a_picai_download(source, simulated, download):
    if simulated:
        (download / "simulation.json").write_text("{}")
    first, second, unmasked = find_inputs(download / source)
    assert (first.labels.patient, second.labels.patient) == ("10000", "10000")
    assert (second.labels.lesion_mask.parent.name, second.labels.positive) == ("Pooch25", True)
    assert second.labels.gland_mask.name == "10000_1000001.nii.gz"
    assert (second.source.clinical.density, second.simulated) == (0.3, simulated)
    assert (unmasked.name, unmasked.reason) == ("10002_1000002", Reason.UNLABELLED), "the marksheet's NO is no mask"


def test_an_nnunet_task(tmp_path, place):
    for case in ("10000_1000000", "10001_1000001"):
        for channel, scan in enumerate(("t2w", "adc", "hbv")):
            place(scan, tmp_path / f"imagesTr/{case}_000{channel}.nii.gz")
    place("t2w", tmp_path / "imagesTs/10002_1000002_0000.nii.gz")
    mask = place("lesion", tmp_path / "labelsTr/10000_1000000.nii.gz")
    labelled, unlabelled = find_inputs(tmp_path)
    assert (labelled.labels.patient, labelled.labels.lesion_mask) == ("10000", mask)
    assert labelled.source.paths["adc"].name == "10000_1000000_0001.nii.gz"
    assert unlabelled.reason is Reason.UNLABELLED


def test_prostate158(tmp_path, place, t2w_grid):
    folder = tmp_path / "prostate158_train/prostate158_train"
    files = {"t2": "t2w", "adc": "adc", "dwi": "hbv", "t2_anatomy_reader1": "zones"}
    rows = {}
    for number, tumour in ((20, "adc_tumor_reader1"), (21, "empty"), (22, None)):
        kinds = files | ({tumour: "empty" if tumour == "empty" else "lesion"} if tumour else {})
        paths = [place(kind, folder / f"train/0{number}/{name}.nii.gz") for name, kind in kinds.items()]
        rows[number] = ",".join([str(number), *(str(path.relative_to(folder)) for path in paths)])
    header = ",".join(["ID", *files, "adc_tumor_reader1", "adc_tumor_reader2"])
    (folder / "train.csv").write_text(f"{header}\n{rows[20]},\n{rows[21]},\n")
    (folder / "valid.csv").write_text(f"{header}\n{rows[22]},,\n")
    (test := tmp_path / "prostate158_test").mkdir()
    (test / "test.csv").write_text(f"{header}\n{rows[20].replace('20', '1', 1)},\n")
    found = inputs(tmp_path)
    assert list(inputs(test)) == ["1"], "the test studies are used only where they are alone"
    assert list(inputs(folder / "valid.csv")) == ["22"]
    files = {name: asdict(case.labels) for name, case in found.items()}
    annotated = {name: read_back(t2w_grid, **files[name]) for name in files}
    kinds = {name: case.annotation for name, case in annotated.items()}
    assert kinds == {"20": Annotation.MASK, "21": Annotation.NEGATIVE, "22": Annotation.NEGATIVE}
    labels = annotated["20"].labels
    assert labels.peripheral_zone.centroid[1] > labels.gland.centroid[1] + 5, "value 2 is the posterior zone"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace("7.5", "7,5").replace("4.5", "4,5"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("case,patient,t2w", "Case,Patient ID,T2W").replace("cspca,psa", "csPCa,PSA"),
        lambda text: text.replace("\n", "\n\n,,,,,,,\n"),
        lambda text: text.replace(",,no,,", ",N/A,No,N/A,n/a"),
        lambda text: text.replace("\n", ",remark\n").replace("masks/", "masks\\"),
    ],
    ids=["clean", "semicolons", "BOM and CRLF", "header case", "blank rows", "N/A", "extra column and backslashes"],
)
def test_a_manifest_as_spreadsheets_save_it(resave, tmp_path, place, place_exam):
    place_exam(tmp_path, "a")
    mask = place("lesion", tmp_path / "masks/a.nii.gz")
    (tmp_path / "cohort.csv").write_bytes(resave(MANIFEST).encode())
    masked, negative, unknown = find_inputs(tmp_path / "cohort.csv")
    assert (masked.name, masked.labels.patient, masked.labels.lesion_mask) == ("007", "0012", mask)
    assert (masked.labels.positive, masked.labels.clinical.density) == (True, 0.15)
    assert (negative.name, negative.labels.patient, negative.labels.positive) == ("08", "0012", False)
    assert (unknown.name, unknown.reason) == ("9", Reason.UNLABELLED)


@pytest.mark.parametrize(
    ("change", "cause"), [(("masks/a", "masks/b"), "cannot be found"), (("yes", "2"), "yes or no")]
)
def test_a_faulty_row_costs_only_its_case(change, cause, tmp_path, place, place_exam):
    place_exam(tmp_path, "a")
    place("lesion", tmp_path / "masks/a.nii.gz")
    (tmp_path / "cohort.csv").write_text(MANIFEST.replace(*change))
    faulty, negative, _ = find_inputs(tmp_path / "cohort.csv")
    assert faulty.reason is Reason.FAILED and "cohort.csv, line 2" in faulty.detail and cause in faulty.detail
    assert negative.labels.positive is False


def test_two_rows_of_one_name_are_two_cases_of_one_patient(tmp_path, place_exam):
    place_exam(tmp_path, "a")
    (tmp_path / "cohort.csv").write_text("case,t2w,adc,cspca\n" + "x,a_t2w.mha,a_adc.mha,no\n" * 2)
    first, second = find_inputs(tmp_path / "cohort.csv")
    assert first.name != second.name and first.labels.patient == second.labels.patient


def test_a_table_names_patients_and_negatives_for_a_folder(tmp_path, place_exam):
    for case in ("first", "second", "007", "twice"):
        place_exam(tmp_path / "exams", case)
    (table := tmp_path / "labels.csv").write_text(
        "case,patient,cspca\nfirst,P1,no\nSecond,P1,no\n7,,no\ntwice,,no\ntwice,,yes\n"
    )
    found = inputs(tmp_path / "exams", labels=[table])
    assert [(found[case].labels.patient, found[case].labels.positive) for case in ("first", "second")] == [
        ("P1", False)
    ] * 2
    assert "leading zeros" in found["007"].detail
    assert "different values" in found["twice"].detail


def test_scribbles_may_lie_among_the_scans_and_a_stray_one_is_a_failure(tmp_path, place):
    for case in "ab":
        place("t2w", tmp_path / case / "t2.mha"), place("adc", tmp_path / case / "adc.mha")
    scribbles = place("lesion", tmp_path / "a/Untitled.nii.gz")
    place("lesion", tmp_path / "c.nii.gz")
    found = inputs(tmp_path, scribbles=tmp_path)
    assert found["a"].labels.scribbles == (scribbles,)
    assert (found["b"].reason, found["c"].reason) == (Reason.UNLABELLED, Reason.FAILED)


def test_a_stray_scribble_file_is_told_the_name_that_it_probably_means(tmp_path, place, place_exam):
    for case in ("exam1", "exam12", "exam2"):
        place_exam(tmp_path / "exams", case)
    place("lesion", tmp_path / "scribbles/exam12-label.nrrd")
    assert "such as exam12." in inputs(tmp_path / "exams", scribbles=tmp_path / "scribbles")["exam12-label"].detail


def test_dicom_studies_of_one_patient_share_a_hashed_id(tmp_path):
    for study in "12":
        write_study(tmp_path / "export" / study, phantom().exam, study=study, tags={"PatientID": "MRN4711"})
    (table := tmp_path / "labels.csv").write_text("accession_number,patient_id,cspca\nA1,MRN4711,no\nA2,,no\n")
    first, second = find_inputs(tmp_path / "export", labels=[table])
    assert first.labels.patient == second.labels.patient
    assert "4711" not in first.labels.patient


def test_a_patient_column_wins_over_dicom_ids_and_names(tmp_path, place_exam):
    for study in "123":
        write_study(tmp_path / "export" / study, phantom().exam, study=study, tags={"PatientID": "ANONYMOUS"})
    (table := tmp_path / "labels.csv").write_text("accession,patient,cspca\nA1,Ann,no\nA2,Ann,no\nA3,Bo,no\n")
    patients = {
        case.source.identity.accession_number: case.labels.patient
        for case in find_inputs(tmp_path / "export", labels=[table])
    }
    assert patients["A1"] == patients["A2"] != patients["A3"] and "Ann" not in patients["A1"]
    for case in ("P07_1", "P07_2", "P08_1", "P08_2"):
        place_exam(tmp_path / "exams", case)
    table.write_text("case,patient,cspca\nP07_1,A,no\nP07_2,B,no\nP08_1,C,no\nP08_2,,no\n")
    assert [case.labels.patient for case in find_inputs(tmp_path / "exams", labels=[table])] == ["A", "B", "C", "C"]


def test_a_series_table_chooses_the_scans(tmp_path):
    exam = phantom().exam
    write_study(tmp_path / "export", exam)
    write_series(tmp_path / "export", exam.t2w, T2W, number=14)
    (table := tmp_path / "labels.csv").write_text("accession,cspca\nA1,no\n")
    (usual,) = find_inputs(tmp_path / "export", labels=[table])
    for number in (4, 14):
        (series := tmp_path / "series.csv").write_text(f"case,t2w\n{usual.name},{number}\n")
        (chosen,) = find_inputs(tmp_path / "export", labels=[table], series=series)
        assert f"series {number}" in chosen.source.choices["t2w"].source


@pytest.mark.parametrize("option", ["labels", "scribbles"])
def test_a_mistyped_path_is_refused(option, download):
    with pytest.raises(InputError, match="nowhere"):
        find_inputs(download, **{option: [download / "nowhere"] if option == "labels" else download / "nowhere"})
