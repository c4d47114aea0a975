"""Models made by hand, so that these tests do not depend on what the starter model has learnt."""

import hashlib

import pytest
import safetensors.torch
import torch

from cspca.challenge.inputs import write_scans
from cspca.challenge.reference import write_reference
from cspca.model.calibration import Calibration
from cspca.model.extraction import Extraction
from cspca.model.graph import Convolution, Graph
from cspca.model.manifest import Manifest, Member
from cspca.model.provenance import Provenance
from cspca.model.view import Framing, View
from cspca.phantom import phantom
from cspca.system.storage import write_json


def _write_model(folder, *, name="toy", gland_level=1.05, lesion_level=1.35, steepness=10.0, extraction="peaks"):
    """One that calls a voxel gland where high-b plus half the T2 is bright, and lesion where high-b is brighter."""
    weight = torch.zeros(3, 3, 1, 1)
    weight[1:, 0] = 10.0
    weight[1:, 2, 0, 0] = torch.tensor([20.0, 20.0 + steepness])
    bias = -torch.tensor([0.0, 20 * gland_level, 20 * gland_level + steepness * lesion_level])
    content = safetensors.torch.save({"only.weight": weight, "only.bias": bias})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fold-0.safetensors").write_bytes(content)
    digest = hashlib.sha256(content).hexdigest()
    only = Convolution(inputs=(0,), name="only", stride=(1, 1), padding=(0, 0))
    manifest = Manifest(
        name=name,
        extraction=Extraction(extraction),
        calibration=Calibration(),
        members=(Member(fold=0, file="fold-0.safetensors", sha256=digest, step=0, held_out=()),),
        provenance=Provenance(
            recipe="none", real_exams=0, real_positive_exams=0, simulated_exams=0, inserted_lesions=False
        ),
        graphs=(Graph(view=View(framing=Framing.GLAND), layers=(only,)),),
    )
    write_json(folder / "model.json", manifest)
    return folder


@pytest.fixture(scope="session")
def write_model():
    return _write_model


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """A model that finds the phantom's lesion, with its reference result."""
    folder = _write_model(tmp_path_factory.mktemp("toy"))
    write_reference(folder)
    return folder


@pytest.fixture(scope="session")
def phantom_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    write_scans(phantom().exam, folder)
    return folder
