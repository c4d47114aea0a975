"""A tiny prepared data set of bright balls with dark spots, made without SimpleITK."""

import numpy as np

from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.working import WorkingExam, working_grid
from cspca.system.storage import write_json
from cspca_training.dataset import (
    INDEX_NAME,
    Annotation,
    Case,
    Dataset,
    GlandSource,
    Index,
    Labels,
    Truth,
    case_folder,
    write_case_arrays,
)
from cspca_training.recipe import load_recipe

GRID = working_grid(Geometry((192, 192, 10), (1.0, 1.0, 3.0), (0.0, 0.0, 0.0), tuple(np.eye(3).ravel().tolist())))


def ball(centre, radius_mm):
    offsets = (np.moveaxis(np.indices(GRID.shape), 0, -1) - centre) * (3, 1, 1)
    return np.linalg.norm(offsets, axis=-1) <= radius_mm


def toy_case(number, *, folds=2, zones=False):
    """Cases 0 and 1 are positive, 2 and 3 negative, and so on. With `zones`, the back is a brighter zone."""
    random = np.random.default_rng(number)
    positive, centre = number % 4 < 2, np.array([4.5, 96, 96]) + random.uniform(-4, 4, 3) * (0, 1, 1)
    gland = ball(centre, 13) | ball(centre + np.array([0, 0, 8]), 13) | ball(centre - np.array([0, 0, 8]), 13)
    lesion = ball(centre + np.array([0, 3, random.uniform(-9, 9)]), 6) & positive
    channels = np.stack(
        [300 + 300 * gland - 250 * lesion, 400 + 1000 * gland - 700 * lesion, 20 + 20 * gland + 40 * lesion]
    )
    zone = gland & (np.indices(GRID.shape)[1] > centre[1] + 5) & zones
    channels[0] += 200 * (zone & ~lesion)
    channels = (channels * random.normal(1, 0.05, channels.shape)).astype(np.float16)
    case = Case(
        name=f"toy-{number}",
        patient=f"patient-{number}",
        fold=number % folds,
        annotation=Annotation.MASK if positive else Annotation.NEGATIVE,
        gland_source=GlandSource.MASK,
        lesions=int(positive),
        simulated=True,
        psa_density=0.3 if positive else 0.1,
        scales=(1.0, 1.0, 1.0),
        grid=GRID,
        native=GRID,
    )
    labels = Labels(
        lesion=Region.of(lesion),
        gland=Region.of(gland),
        peripheral_zone=Region.of(zone),
        lesion_free=~lesion.any(axis=(1, 2)),
    )
    return case, WorkingExam(channels=channels, scales=case.scales, grid=GRID, native=GRID), labels


def write_toy_dataset(folder, *, count=4, zones=False):
    cases = []
    for case, exam, labels in (toy_case(number, zones=zones) for number in range(count)):
        write_case_arrays(case_folder(folder, case.name), exam, labels, Truth(lesion=labels.lesion, gland=labels.gland))
        cases.append(case)
    write_json(folder / INDEX_NAME, Index(cases=tuple(cases)))
    return Dataset.open(folder)


def tiny_recipe(name="default", **overrides):
    """A built-in recipe with a few hundred weights. `schedule__steps=3` overrides `schedule.steps`."""
    tiny = {"network.filters": [4, 4, 4], "network.strides": [1, 2, 2], "schedule.batch": 2, "schedule.steps": 2}
    if name == "challenge":
        tiny |= {"patch_mm": [32, 32, 12], "network.in_plane_levels": 1}
    return load_recipe(name, tiny | {key.replace("__", "."): value for key, value in overrides.items()})
