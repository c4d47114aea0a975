import hashlib

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from cspca.cli import app
from cspca.errors import CspcaError
from cspca.imaging.geometry import Geometry
from cspca.phantom import phantom


def test_the_phantom_has_not_changed():
    """Every model that anyone has trained holds a reference result for exactly these voxels."""
    exam = phantom().exam
    scans = exam.t2w, exam.adc, exam.hbv
    digests = [hashlib.sha256(sitk.GetArrayFromImage(scan)).hexdigest()[:16] for scan in scans]
    assert digests == ["9d3cf373f78f7e2e", "9ff34fd552aa43b4", "f95c99939f38950c"]
    t2w, adc, hbv = map(Geometry.of, scans)
    assert (t2w.size, t2w.spacing) == ((256, 256, 20), (0.7, 0.7, 3.0))
    assert (adc.size, adc.spacing, adc.direction, adc) == ((80, 96, 20), (2.0, 2.0, 3.0), t2w.direction, hbv)
    assert t2w.origin + adc.origin == pytest.approx(
        (-87.2024, -58.5166, -63.1697, -81.9219, -58.9618, -63.3764), abs=1e-4
    )
    assert np.degrees(np.arccos(np.diag(t2w.axes)[[0, 2]])) == pytest.approx([3, 16])


def test_the_demo_finds_the_lesion_and_draws_it(tmp_path):
    done = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "demo")])
    assert done.exit_code == 0, done.output
    assert "Found the simulated lesion as candidate 1 " in done.stdout
    assert ": left," in done.stdout
    assert (tmp_path / "demo/phantom.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_admits_a_miss(write_model, tmp_path):
    done = CliRunner().invoke(app, ["demo", "-o", str(tmp_path), "--model", str(write_model(tmp_path, lesion_level=9))])
    assert isinstance(done.exception, CspcaError)
    assert "missed" in str(done.exception)
