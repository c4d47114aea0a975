import logging
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from cspca.errors import InputError
from cspca.readers.cases import CaseSource
from cspca.readers.discovery import files
from cspca.readers.discovery.names import safe_name, with_unique_names
from cspca.readers.discovery.search import find_cases
from readers.images import SCANS, assert_same_scans, only_case, write_volumes

LAYOUTS = {
    "PI-CAI": ("images/10/10_20_{}.mha", SCANS, "10_20"),
    "nnU-Net": ("Task/imagesTr/10_20_{}.nii.gz", ("0000", "0001", "0002"), "10_20"),
    "a folder a case": ("train/020/{}.nii", ("t2", "adc", "dwi"), "020"),
    "a folder a scan": ("{}/p1.nrrd", ("T2", "ADC", "DWI"), "p1"),
    "both": ("{0}/p1-{0}.mhd", SCANS, "p1"),
    "accents and spaces": ("mes données/Zoé 1 {}.mha", ("T2W", "ADC", "HBV"), "Zoé_1"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_naming_is_found_in_a_folder_in_a_zip_and_from_its_t2(exam, tmp_path, layout):
    pattern, words, name = LAYOUTS[layout]
    t2w, *_ = write_volumes(exam, tmp_path / "in", pattern, words)
    for stray in (".DS_Store", "Thumbs.db", f"._{t2w.name}", "notes"):
        (t2w.parent / stray).write_bytes(b"\0" * 200)
    write_volumes(exam, tmp_path / "in", "{}", ["labelsTr/mask_0001.nii.gz", "x_sag.mha", "out/gland_mask.mha"])
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "in")
    for source in (tmp_path / "in", tmp_path / archive, t2w):
        case = pickle.loads(pickle.dumps(only_case(source)))
        assert (case.name, case.identity) == (name, None)
        assert case.choices["t2w"].source == t2w.name
        assert_same_scans(case.read().exam, exam)


def test_one_exams_own_folder_gives_it_its_name(exam, tmp_path, monkeypatch):
    write_volumes(exam, tmp_path / "anna", "{}.mha")
    monkeypatch.chdir(tmp_path / "anna")
    assert only_case(Path()).name == "anna"


def test_bad_cases_are_refused_one_by_one(exam, tmp_path):
    write_volumes(exam, tmp_path, "good_{}.mha", SCANS[:2])
    write_volumes(exam, tmp_path, "lone_{}.mha", SCANS[:1])
    write_volumes(exam, tmp_path, "twice_{}.mha")
    sitk.WriteImage(exam.adc, tmp_path / "twice_adc.nii")
    write_volumes(exam, tmp_path, "broken_{}.mha")[1].write_bytes(b"")
    broken, good, lone, twice = find_cases(tmp_path)
    assert good.read().exam.hbv is None
    assert lone.refusal.startswith("lone_t2w.mha has no ADC map beside it")
    assert twice.refusal.startswith("twice_adc.mha and twice_adc.nii could each be the ADC map")
    with pytest.raises(InputError, match=r"^broken_adc\.mha is empty"):
        broken.read()
    with pytest.raises(InputError, match="no ADC map"):
        lone.read()


def test_an_input_with_no_case_is_refused(tmp_path):
    (tmp_path / "report.pdf").write_bytes(b"%PDF")
    for source, cause in [(".", "holds no case"), ("absent", "does not exist"), ("report.pdf", "not a volume named")]:
        with pytest.raises(InputError, match=cause):
            find_cases(tmp_path / source)


def test_links_pipes_and_the_excluded_folder_do_not_disturb_the_search(exam, tmp_path):
    write_volumes(exam, tmp_path / "a")
    write_volumes(exam, tmp_path / "out")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "a/self").symlink_to(tmp_path / "a/self")
    (tmp_path / "a/dangling").symlink_to(tmp_path / "absent")
    os.mkfifo(tmp_path / "a/pipe")
    (tmp_path / "a/piped").symlink_to(tmp_path / "a/pipe")
    (tmp_path / "b").symlink_to(tmp_path / "a")
    cases = find_cases(tmp_path, exclude=tmp_path / "out")
    assert [(case.name, case.refusal) for case in cases] == [("a_case", None), ("b_case", None)]


def test_a_file_name_that_is_not_utf8_costs_only_its_case(exam, tmp_path):
    for path in write_volumes(exam, tmp_path):
        shutil.copy(path, path.with_name(os.fsdecode(b"Zo\xe9") + path.name))
    bad, good = find_cases(tmp_path)
    assert good.read()
    with pytest.raises(InputError, match="not UTF-8"):
        bad.read()


def test_cases_that_would_share_a_name_are_named_by_their_place(exam, tmp_path):
    for pattern in ("north/p1_{}.mha", "south/P1_{}.mha", "south/p2_{}.mha"):
        write_volumes(exam, tmp_path, pattern)
    assert [case.name for case in find_cases(tmp_path)] == ["north_p1", "p2", "south_P1"]


@given(st.lists(st.lists(st.sampled_from([*"aA./\\ =<é\u0301\n-1", "é" * 200]), max_size=3).map("".join), max_size=12))
def test_names_are_always_safe_and_unique(texts):
    names = [case.name for case in with_unique_names([CaseSource(name=text) for text in texts], texts)]
    assert len({name.casefold() for name in names}) == len(texts)
    assert all(name[0].isalnum() and not set(name) & set('/\\:<>="\n ') and len(name.encode()) < 200 for name in names)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("../../etc", "etc"),
        ("<script>", "script"),
        ("=1+2", "1_2"),
        ("NUL", "NUL_"),
        ("Summary.csv", "Summary_csv_"),
        ("..", "case"),
        ("1.2.840", "1.2.840"),
    ],
)
def test_a_name_stays_text(text, name):
    assert safe_name(text) == name


def test_a_manifest_names_scans_and_clinical_values(exam, tmp_path):
    write_volumes(exam, tmp_path, "scans/{}.nii", "abc")
    (tmp_path / "cases.csv").write_text(
        "ID;T2;ADC;DWI;PSA;Volume\n007;scans\\a.nii;scans/b.nii;scans/c.nii;7,5;30\n"
        "../up;scans/a.nii;scans/b.nii;N/A;;\nlost;scans/a.nii;b.nii;;;\nnone;scans/a.nii;;;;\n"
    )
    first, unnamed, lost, up = find_cases(tmp_path / "cases.csv")
    assert (first.name, first.clinical.density, up.name) == ("007", 0.25, "up")
    assert_same_scans(first.read().exam, exam)
    assert up.read().exam.hbv is None
    assert "adc on line 4 is not a file" in lost.refusal
    assert "line 5 has no adc" in unnamed.refusal


def test_the_fingerprint_follows_the_inputs_and_not_their_place(exam, tmp_path):
    write_volumes(exam, tmp_path / "a", "p_{}.mhd")
    seen = [only_case(tmp_path / "a").fingerprint]
    folder = (tmp_path / "a").rename(tmp_path / "b")
    assert only_case(folder).fingerprint == seen[0]
    os.utime(folder / "p_adc.raw", (0, 0))
    seen.append(only_case(folder).fingerprint)
    (folder / "p_hbv.mhd").unlink()
    seen.append(only_case(folder).fingerprint)
    for psa in (4, 5):
        (tmp_path / "psa.csv").write_text(f"case,psa\np,{psa}")
        seen.append(only_case(folder, clinical=tmp_path / "psa.csv").fingerprint)
    assert len(set(seen)) == 5


def test_a_zip_member_cannot_be_written_outside_the_temporary_folder(exam, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for path in write_volumes(exam, tmp_path / "scans"):
            archive.writestr(f"../../{path.name}", path.read_bytes())
    before = set(tmp_path.parent.iterdir()) | set(tmp_path.iterdir())
    assert_same_scans(only_case(tmp_path / "in.zip").read().exam, exam)
    assert set(tmp_path.parent.iterdir()) | set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("member", "content", "cause"),
    [
        ("zeros", bytes(2**22), "over 200 times its size"),
        ("inner.zip", b"", "further archives"),
        (None, None, "truncated"),
    ],
    ids=["expansion", "nested", "damaged"],
)
def test_a_zip_that_is_not_searched_is_a_refused_case_that_does_not_name_it(tmp_path, member, content, cause):
    path = tmp_path / "John Doe.zip"
    path.write_bytes(b"PK")
    if member:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, content)
    case = only_case(tmp_path)
    assert cause in case.refusal
    assert "Doe" not in case.name + case.refusal
    assert case.identity.path == str(path)


@pytest.mark.parametrize("name", ["John Doe.tar.gz", "John Doe.7Z", "John Doe.iso"])
def test_another_kind_of_archive_is_a_refused_case_and_not_lost(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(200))
    for source in (tmp_path, tmp_path / name):
        case = only_case(source)
        assert ("unpack it" in case.refusal, case.identity.path) == (True, str(tmp_path / name))


def test_volumes_whose_names_say_no_scan_are_counted(exam, tmp_path, caplog):
    caplog.set_level(logging.INFO, "cspca")
    write_volumes(exam, tmp_path)
    write_volumes(exam, tmp_path, "other_{}_axial.mha")
    assert only_case(tmp_path).name == "case"
    assert "t2w, adc or hbv: 3." in caplog.text


def test_too_many_files_are_refused(exam, tmp_path, monkeypatch):
    write_volumes(exam, tmp_path)
    monkeypatch.setattr(files, "MOST_FILES", 2)
    with pytest.raises(InputError, match="over the limit of 2 files"):
        find_cases(tmp_path)
