"""`cspca simulate`: the plan, the files, and what the rest of cspca makes of them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from cspca.cli import app
from cspca.errors import CspcaError, InputError
from cspca.imaging.geometry import NOTHING, Geometry
from cspca.imaging.resampling import resample, to_image
from cspca.readers.scans import read_exam
from cspca_training.dataset import Dataset
from cspca_training.labels.labelling import CaseLabels
from cspca_training.labels.masks import read_lesion_mask
from cspca_training.labels.picai_labels import ZONES, read_picai_labels
from cspca_training.simulation.anatomy import draw_anatomy, read_anatomy
from cspca_training.simulation.cohort import simulate
from cspca_training.simulation.fields import regridded
from cspca_training.simulation.plan import plan_made_up, plan_real, read_plan
from cspca_training.simulation.priors import PRIORS
from cspca_training.simulation.scanning import scan_anatomy
from cspca_training.simulation.styles import STYLES, Scanner

SETTINGS = {"count": 4, "positive_share": 0.5, "seed": 3, "workers": 1}
PLAIN = {"scanners": [Scanner.STANDARD], "seed": 0, "without": set()}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def exam_of(cohort, case):
    folder = cohort / "images" / case.partition("_")[0]
    return read_exam(**{name: folder / f"{case}_{name}.mha" for name in ("t2w", "adc", "hbv")})


def scanned(anatomy, style):
    torch.manual_seed(1)
    return {name: to_image(each.voxels, each.grid) for name, each in scan_anatomy(anatomy, style).items()}


def level(image, region, grid):
    return np.median(resample(image, grid.within(region.box))[region.mask])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "cohort é"
    assert run("simulate", "--count", 4, "--positives", 0.5, "--seed", 3, "--workers", 2, "-o", folder).exit_code == 0
    return folder


@pytest.fixture(scope="module")
def anatomy():
    torch.manual_seed(0)
    return draw_anatomy(positive=True, volume_ml=50)


@pytest.fixture
def labels(tmp_path):
    """Sixty cases of thirty patients, a third of them positive."""
    return {
        f"{patient}_{study}": CaseLabels(
            patient=str(patient), lesion_mask=tmp_path, zone_mask=tmp_path, positive=patient % 3 == 0
        )
        for patient in range(30)
        for study in (1, 2)
    }


def test_a_cohort_has_picais_layout_and_geometry(cohort):
    plan, labels = read_plan(cohort), read_picai_labels(cohort / "picai_labels")
    assert list(labels) == [case.name for case in plan.cases]
    assert sum(case.positive for case in labels.values()) == 2
    for case in plan.cases:
        exam, lesions = exam_of(cohort, case.name), read_lesion_mask(labels[case.name])
        t2w, adc = Geometry.of(exam.t2w), Geometry.of(exam.adc)
        assert bool(lesions.region.voxels) == case.positive and labels[case.name].clinical == case.clinical
        assert np.allclose(lesions.geometry.to_patient([t2w.shape]), t2w.to_patient([t2w.shape]), atol=0.01)
        assert t2w.axes[2, 2] < np.cos(np.radians(1))
        assert adc == Geometry.of(exam.hbv) and adc.spacing == pytest.approx((2, 2, 3))
        assert exam.adc_factor == 1


def test_prepare_takes_a_cohort_and_marks_it_simulated(cohort, tmp_path):
    assert run("prepare", cohort, "-o", tmp_path / "dataset").exit_code == 0
    cases = Dataset.open(tmp_path / "dataset").cases
    assert {case.name: case.positive for case in cases} == {
        case.name: case.positive for case in read_plan(cohort).cases
    }
    assert all(case.simulated and case.psa_density for case in cases)


def test_resuming_paints_only_what_is_missing_and_gives_the_same_bytes(cohort, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "copy")
    kept, *_, lost = sorted(copy.glob("images/*/*_adc.mha"))
    lost.unlink()
    written = kept.stat().st_mtime_ns
    simulate(copy, **SETTINGS)
    assert contents(copy) == contents(cohort)
    assert kept.stat().st_mtime_ns == written


def test_other_settings_and_other_files_are_never_overwritten(cohort, tmp_path):
    with pytest.raises(InputError, match="other settings"):
        simulate(cohort, **SETTINGS | {"seed": 4})
    (tmp_path / "images").mkdir()
    with pytest.raises(InputError, match="something other than a simulated cohort"):
        simulate(tmp_path, **SETTINGS)
    assert [path.name for path in tmp_path.iterdir()] == ["images"]


def test_a_cohorts_labels_can_be_painted_again_and_a_bad_mask_costs_one_exam(cohort, tmp_path):
    labels = shutil.copytree(cohort / "picai_labels", tmp_path / "labels")
    broken = min((labels / ZONES).iterdir())
    broken.write_bytes(b"")
    with pytest.raises(CspcaError, match=f"1 of 4 exams were not made.*{broken.name}"):
        simulate(tmp_path / "again", labels=labels, scanners=[Scanner.LOW_FIELD], workers=1)
    assert len(list(tmp_path.glob("again/images/*/*_t2w.mha"))) == 3
    assert contents(tmp_path / "again/picai_labels").items() <= contents(labels).items()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--scanner", "7t"], "not a scanner style"),
        (["--positives", "30"], "from 0 to 1"),
        (["--positives", "nan"], "from 0 to 1"),
        (["--labels", "nowhere"], "root of a picai_labels checkout"),
        (["--exclude", "nowhere"], "not a simulated cohort"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        run("simulate", *options, "-o", tmp_path / "cohort")
    assert not any(tmp_path.iterdir())


def test_a_second_cohort_shares_no_patient_with_the_first(labels):
    first = plan_real(labels, count=10, positive_share=0.4, **PLAIN)
    second = plan_real(labels, count=None, positive_share=None, **PLAIN | {"without": first.patients})
    assert sum(case.positive for case in first.cases) == 4
    assert len(second.cases) == 2 * (30 - len(first.patients)) and not first.patients & second.patients

    first = plan_made_up(count=10, positive_share=None, **PLAIN)
    second = plan_made_up(count=10, positive_share=None, **PLAIN | {"without": first.patients})
    assert len(first.patients | second.patients) == 20


def test_asking_for_more_positives_than_there_are_is_refused(labels):
    with pytest.raises(InputError, match=r"25 positive and 25 negative .* 20 and 40"):
        plan_real(labels, count=50, positive_share=0.5, **PLAIN)


def test_made_up_psa_density_predicts_as_the_real_one_does():
    cases = plan_made_up(count=6000, positive_share=None, **PLAIN).cases
    logs = np.log([case.clinical.density for case in cases])
    positive = np.array([case.positive for case in cases])
    slope = (logs[positive].mean() - logs[~positive].mean()) / logs[~positive].var()
    assert slope == pytest.approx(PRIORS.psa_density.slope, rel=0.12)
    assert logs.mean() == pytest.approx(PRIORS.psa_density.mean_log, abs=0.04)


def test_a_made_up_gland_has_its_volume_and_holds_its_lesion(anatomy):
    assert anatomy.gland.voxels * anatomy.grid.voxel_ml == pytest.approx(50, rel=0.15)
    assert 0.2 < anatomy.peripheral.voxels / anatomy.gland.voxels < 0.5
    assert anatomy.lesions.voxels and anatomy.gland.within(anatomy.lesions.box)[anatomy.lesions.mask].all()


def test_regridding_keeps_the_field_of_view(anatomy):
    grids = anatomy.grid, regridded(anatomy.grid, 2.6)
    first, second = (grid.to_patient([[-0.5] * 3, np.subtract(grid.shape, 0.5)]) for grid in grids)
    assert np.allclose(first, second)


@pytest.mark.parametrize("scanner", Scanner)
def test_every_style_passes_the_readers_checks_and_shows_the_lesion_under_its_mask(anatomy, scanner):
    style = STYLES[scanner]
    exam = read_exam(**scanned(anatomy, style))
    healthy = scanned(replace(anatomy, lesions=NOTHING), style)
    assert 1100 < level(exam.adc, anatomy.gland, anatomy.grid) / style.adc_scale < 1600
    assert level(exam.adc, anatomy.lesions, anatomy.grid) < 0.85 * level(healthy["adc"], anatomy.lesions, anatomy.grid)
    assert ((resample(exam.adc, Geometry.of(exam.adc)) == 0).mean() > 0.3) == style.adc_masked


def test_real_label_maps_keep_their_grids(shared):
    """One case has a lesion mask on another grid than its gland's, and the other a gland mask that is faulty."""
    labels = read_picai_labels(shared / "data/picai_labels")
    for case in ("10408_1000415", "11050_1001070"):
        anatomy = read_anatomy(labels[case])
        exam = read_exam(**scanned(anatomy, STYLES[Scanner.STANDARD]))
        assert exam.t2w.GetSize() == anatomy.grid.size and exam.t2w.GetOrigin() == anatomy.grid.origin
        assert bool(anatomy.lesions.voxels) == labels[case].positive
