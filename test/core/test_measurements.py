"""Sizes, ADC and the sector rule."""

from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk

from cspca.imaging.components import components
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.lesion import axial_diameter_mm
from cspca.imaging.resampling import resample
from cspca.imaging.sectors import Level, Sector, Side, Zone
from cspca.imaging.working import WorkingExam, working_grid
from cspca.model.ranking import CandidateFeatures, Ranking
from cspca.pipeline.measurements import level_of, mean_adc, sector_of, side_of, zone_of

GRID = Geometry((80, 80, 21), (1.0, 1.0, 3.0), (0.0, 0.0, 0.0), tuple(np.eye(3).ravel().tolist()))


def ellipsoid(centre, radii, grid=GRID):
    """Both are (x, y, z) in millimetres, the first from the grid's middle."""
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) - grid.centre
    return Region.of(np.linalg.norm((points - centre) / radii, axis=-1) <= 1)


GLAND, TRANSITION_ZONE = ellipsoid((0, 0, 0), (25, 20, 23)), ellipsoid((0, -6, 4), (17, 16, 24))
PERIPHERAL_ZONE = Region.of(GLAND.mask & ~TRANSITION_ZONE.within(GLAND.box), GLAND.box.start)


def place(lesion, gland, peripheral_zone, grid):
    zone = zone_of(lesion, gland, peripheral_zone)
    return side_of(lesion, gland, grid), level_of(lesion, gland), zone, sector_of(lesion, gland, zone)


@pytest.mark.parametrize(
    ("centre", "words"),
    [
        ((6, 15, 0), "left mid PZ PZpm"),
        ((-17, 10, 0), "right mid PZ PZpl"),
        ((21, -5, 0), "left mid PZ PZa"),
        ((6, 9, -15), "left apex PZ PZpm"),
        ((-9, -9, 12), "right base TZ TZa"),
        ((8, 3, 0), "left mid TZ TZp"),
        ((0, -17, 0), "midline mid TZ AS"),
    ],
)
def test_a_lesion_is_placed_in_the_words_of_pi_rads(centre, words):
    assert " ".join(place(ellipsoid(centre, (3, 3, 3)), GLAND, PERIPHERAL_ZONE, GRID)) == words


def test_the_central_zone_is_at_the_back_of_the_base_only():
    at_base, at_mid = (sector_of(ellipsoid((3, 11, z), (3, 3, 3)), GLAND, Zone.TRANSITION) for z in (15, 0))
    assert (at_base, at_mid) == (Sector.CENTRAL_ZONE, Sector.TZ_POSTERIOR)


def test_real_lesions_fall_into_the_sectors_as_cancer_is_known_to(shared):
    """Most prostate cancer lies at the back of the peripheral zone, and that of the transition zone at the front."""
    labels, places = shared / "data/picai_labels", []
    for file in sorted((labels / "csPCa_lesion_delineations/human_expert/Pooch25").glob("*.nii.gz"))[::4]:
        lesions, zones = map(
            sitk.ReadImage, (file, labels / "anatomical_delineations/zonal_pz_tz/AI/HeviAI23" / file.name)
        )
        grid = working_grid(Geometry.of(zones))
        lesion_mask, zone_map = (resample(image, grid, nearest=True) for image in (lesions, zones))
        gland = Region.of(zone_map > 0)
        for lesion in components(Region.of(lesion_mask > 0))[:1]:
            places.append(place(lesion, gland, Region.of(zone_map == 1), grid))
            leftward_mm = (grid.to_patient(lesion.centroid) - grid.to_patient(gland.centroid))[0]
            if abs(leftward_mm) > 6:
                assert places[-1][0] is (Side.LEFT if leftward_mm > 0 else Side.RIGHT)
    _, levels, zones, sectors = map(Counter, zip(*places, strict=True))
    assert len(places) >= 50
    assert set(levels) == set(Level)
    assert zones[Zone.PERIPHERAL] > zones[Zone.TRANSITION]
    assert sectors[Sector.PZ_POSTEROMEDIAL] + sectors[Sector.PZ_POSTEROLATERAL] > 2 * sectors[Sector.PZ_ANTERIOR]
    assert sectors[Sector.TZ_ANTERIOR] + sectors[Sector.ANTERIOR_STROMA] > sectors[Sector.TZ_POSTERIOR]


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 3.0), (0.4, 0.7, 3.6), (3.0, 0.5, 0.5)])
def test_the_axial_diameter_is_within_one_slice(spacing):
    grid = Geometry((64, 64, 64), spacing, GRID.origin, GRID.direction)
    radii = np.where(np.array(spacing) >= 3, 15, (7, 4, 7))
    assert axial_diameter_mm(ellipsoid((0, 0, 0), radii, grid), grid) == pytest.approx(14, abs=0.6)


def exam_with_adc(row):
    """Its ADC begins with this row of values, in every row."""
    channels = np.full((3, *GRID.shape), 1500, dtype=np.float16)
    channels[1, :, :, : len(row)] = row
    return WorkingExam(channels=channels, scales=(), grid=GRID, native=GRID)


@pytest.mark.parametrize("first", [0, 4, 6])
def test_the_adc_leaves_out_blanked_voxels_and_those_that_their_zeros_are_mixed_into(first):
    exam = exam_with_adc([0, 0, 0, 0, 150, 450, 600, 600, 700, *[1200] * 6])
    lesion = Region.of(np.ones((1, 3, 15 - first), bool), (1, 10, first))
    assert (mean_adc(lesion, exam, darkest_share=0.25), mean_adc(lesion, exam)) == (650, 1062.5)


def test_a_candidate_with_no_measurable_adc_is_not_ranked_as_a_dark_one():
    lowest = mean_adc(Region.of(np.ones((1, 3, 3), bool), (1, 10, 3)), exam_with_adc([0, 0, 0, 0, 150, 450]))
    features = CandidateFeatures(network_score=0.3, lowest_adc=lowest, peripheral_share=0, volume_ml=0.5)
    assert (lowest, Ranking(intercept=0, weights=(1, -1, 0, 0)).score(features)) == (0, pytest.approx(0.3))
