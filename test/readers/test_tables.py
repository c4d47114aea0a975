from datetime import date

import openpyxl
import pytest

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.cases import CaseSource, Identity
from cspca.readers.discovery.search import find_cases
from cspca.readers.tables import sheets
from cspca.readers.tables.clinical import join_clinical
from cspca.readers.tables.table import read_table

FORMS = {
    "plain": b"patient_id,psa\n007,7.5\n8,\n",
    "semicolons and decimal commas": b"patient_id;psa\n007;7,5\n8;\n",
    "quoted decimal commas": b'"patient_id","psa"\n"007","7,5"\n"8",""\n',
    "tabs": b"patient_id\tpsa\n007\t7.5\n8\n",
    "a BOM and CRLF": b"\xef\xbb\xbfpatient_id,psa\r\n007,7.5\r\n8,\r\n",
    "other headings": b"Patient ID, PSA (ng/mL)\n007, 7.5\n8, N/A\n",
    "a title and blank rows": b"Export, 2024\n\npatient_id,psa\n,\n007,7.5\n\n8,NaN\n,\n",
    "Windows-1252": "patient_id;psa;Größe\r\n007;7,5;groß\r\n8;;\r\n".encode("cp1252"),
    "UTF-16": "patient_id\tpsa\r\n007\t7.5\r\n8\t\r\n".encode("utf-16"),
    "wrapped headings": b'"Patient\r\nID","PSA\n(ng/mL)"\r\n007,7.5\r\n8,\r\n',
    "repeated other columns": b"patient_id,note,psa,note\n007,a,7.5,b\n8,,,\n",
    "extra columns": b"name,psa,patient_id,\nM\xc3\xbcller,7.5,007,\nx,#DIV/0!,8,\n",
}


@pytest.fixture
def table(tmp_path):
    def write(content):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "table.csv"

    return write


def values(path):
    return [(row.text("patient_id"), row.number("psa")) for row in read_table(path, keys=["patient_id"])]


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(table, form):
    assert values(table(FORMS[form])) == [("007", 7.5), ("8", None)]


@pytest.mark.parametrize(
    ("cells", "first"),
    [("1.250,5", 1250.5), ("1,250.5", 1250.5), ("1 250,5", 1250.5), ("1.250", 1.25), ("1,250\nb;7,5", 1.25)],
)
def test_marks_are_read_where_they_leave_no_doubt(table, cells, first):
    assert values(table(f"patient_id;psa\na;{cells}"))[0] == ("a", first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('patient_id,psa\na,"1,250"', "line 2: the psa '1,250' is ambiguous"),
        ("patient_id;psa\na;7,5\nb;1.250", "line 3: the psa '1.250' is ambiguous"),
        ("patient_id,psa\na,<0.1", "line 2: the psa '<0.1' is not a number"),
        ("patient_id,psa\na,7,5", "line 2 has more cells than the header"),
        ("patient_id,psa,PSA\na,7,5", "two columns named psa"),
        ('patient_id,psa\n"a,7\nb,8', "not a valid table"),
        ("name,psa\na,7", "no column named patient_id"),
        ("", "no column named patient_id"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(table, content, cause):
    with pytest.raises(InputError, match=cause):
        values(table(content))


def test_a_table_over_the_limit_is_refused(table, monkeypatch):
    monkeypatch.setattr(sheets, "LARGEST_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        values(table(FORMS["plain"]))


def test_a_workbook_reads_like_its_csv(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    workbook.active.append(["About these data"])
    sheet = workbook.create_sheet("Cases")
    for row in ([], [None, "Patient ID", "PSA", "MRI date"], [None, "007", 7.5, date(2024, 1, 2)], [None, 8]):
        sheet.append(row)
    workbook.save(path)
    assert values(str(path)) == [("007", 7.5), ("8", None)]
    first = read_table(path, keys=["patient_id"]).rows[0]
    assert (first.line, first.dates("mri_date")) == (3, {date(2024, 1, 2)})
    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(InputError, match="the sheets 'Cases' and 'Cases Copy'"):
        values(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="is damaged"):
        values(path)


def study(name, patient, accession, day):
    identity = Identity(patient_id=patient, accession_number=accession, study_uid=f"1.{name}", study_date=day, path="")
    return CaseSource(name=name, identity=identity)


CASES = [
    study("s1", "007", "A1", "2024-03-04"),
    study("s2", "twice", "A2", "2023-01-02"),
    study("s3", "twice", "A3", "2023-02-01"),
    CaseSource(name="12_34"),
]


@pytest.mark.parametrize(
    ("content", "outcomes"),
    [
        ("case,psa\nS1,1\n12_34,4", [1, None, None, 4]),
        ("patient_id,psa\n007,1\n7,9\n12,4", [1, None, None, 4]),
        ("Patient,MRN,Accession,psa\nDoe,007,,1\nRoe,twice,A3,3", [1, None, 3, None]),
        ("accession_number,psa\nA2,2\nA3,3", [None, 2, 3, None]),
        ("patient_id,accession,psa\ntwice,A3,3\n007,,1\n007,A0,9", [1, None, 3, None]),
        ("patient_id,study_id,psa\n12,33,9\n12,34,4\n007,x,1", [1, None, None, 4]),
        ("case,patient,psa\n12_34,someone,4", [None, None, None, 4]),
        ("patient_id,psa\n007,1\n007,1.0", [1, None, None, None]),
        ("patient_id,psa\n007,1\n007,2", ["line 2 and line 3 give this case different", None, None, None]),
        ("patient_id,psa\ntwice,2\n007,1", [1, "fits 2 studies", "fits 2 studies", None]),
        ("patient_id,accession,psa\n008,A1,1", ["another patient ID", None, None, None]),
        ("patient_id,study_date,psa\n007,2019-03-04,1\ntwice,20230102,2\ntwice,1 Feb 2023,3", [None, 2, 3, None]),
        ("patient_id,MRI date,psa\ntwice,01/02/2023,3\nx,25/12/2020,9", [None, None, 3, None]),
        ("patient_id,MRI date,psa\ntwice,01/02/2023,3\n007,45355,1", [1, "fits 2", "fits 2", None]),
        ("patient_id,date,psa\n007,2019-03-04,9\n007,2024-02-20,1", [1, None, None, None]),
        ("patient_id,study_uid,psa\n007,1.other,1\ntwice,1.s3,3", [None, None, 3, None]),
        ("case,study_date,psa\ns1,2019-03-04,1", ["study date", None, None, None]),
        ("patient_id,psa\n007\0,1", [1, None, None, None]),
        ("id,psa\n007,1\n12_34,4", [1, None, None, 4]),
        ("patient_id,psa\n7,1", ["without its leading zeros", None, None, None]),
        ("case,psa,volume\ns1,x,\ns2,2,40000\ns3,3,", ["not a number", "outside the plausible", 3, None]),
    ],
)
def test_each_case_gets_its_own_row_or_a_refusal(table, content, outcomes):
    for case, outcome in zip(join_clinical(CASES, table(content)), outcomes, strict=True):
        if isinstance(outcome, str):
            assert outcome in case.refusal
        else:
            assert (case.clinical.psa, case.refusal) == (outcome, None)
            assert bool(case.notes) == (outcome is None)


@pytest.mark.parametrize(
    ("content", "cause"), [("case,age\ns1,60", "no column named psa"), ("accession,psa\n2.03715E+15,4", "has rounded")]
)
def test_a_table_that_cannot_serve_is_refused_whole(table, content, cause):
    with pytest.raises(InputError, match=cause):
        join_clinical(CASES, table(content))


def test_the_picai_marksheet_serves_as_it_is(shared):
    marksheet = shared / "data/picai_labels/clinical_information/marksheet.csv"
    cases = find_cases(shared / "data/exams", clinical=marksheet)
    assert cases[0].clinical == Clinical(psa=10.4, psa_density=0.08, prostate_volume=122, age=70)
    names = [f"{row.text('patient_id')}_{row.text('study_id')}" for row in read_table(marksheet, keys=["patient_id"])]
    everyone = join_clinical([CaseSource(name=name) for name in names], marksheet)
    assert [case.name for case in everyone if case.refusal or case.notes] == []
    assert sum(case.clinical.psa is not None for case in everyone) == 1460
