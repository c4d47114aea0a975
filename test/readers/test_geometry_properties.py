"""However a scan is tilted, sampled and stored, a lesion keeps its place in the patient."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from cspca.imaging.exam import Exam
from cspca.imaging.geometry import Geometry, Region
from cspca.imaging.resampling import resample_region, to_image
from cspca.imaging.scans import Scan
from cspca.imaging.sectors import Side
from cspca.pipeline.grid import to_working_grid
from cspca.pipeline.measurements import side_of
from cspca.readers.dicom.studies import dicom_studies
from cspca.readers.discovery.files import list_files
from cspca.readers.volumes.images import read_volume
from dicom_builder import T2W, write_series

RADIUS_MM = 8
FIELD_MM = (64, 72, 54)


def triples(elements):
    return st.tuples(elements, elements, elements)


@st.composite
def grids(draw, *, pixel_mm):
    """A grid centred on the origin, with any tilt, and its axes in any order and sense."""
    spacing = np.array([draw(st.floats(*pixel_mm)), draw(st.floats(*pixel_mm)), draw(st.floats(2.2, 5))])
    tilt = Rotation.from_euler("xyz", draw(triples(st.floats(-1, 1))) * np.array([40, 15, 20]), degrees=True)
    order, signs = draw(st.permutations(range(3))), draw(triples(st.sampled_from([-1, 1])))
    axes, spacing, size = (tilt.as_matrix() * signs)[:, order], spacing[order], np.ceil(FIELD_MM / spacing)[order]
    origin = -axes @ ((size - 1) / 2 * spacing)
    return Geometry(tuple(size.astype(int).tolist()), tuple(spacing), tuple(origin), tuple(axes.ravel()))


def ball(grid, *, centre, shift):
    """A soft dark ball, placed by ITK's own index-to-point mapping and not by the code under test."""
    origin = np.add(grid.origin, shift).tolist()
    points = sitk.PhysicalPointSource(sitk.sitkVectorFloat32, grid.size, origin, grid.spacing, grid.direction)
    distance = np.linalg.norm(sitk.GetArrayViewFromImage(points) - np.float32(centre), axis=-1)
    values = 1100 + 500 * np.tanh((distance - RADIUS_MM) / 2)
    return to_image(values.astype(np.uint16), Geometry.of(points))


@settings(max_examples=25)
@given(
    t2w=grids(pixel_mm=(0.45, 1.0)),
    adc=grids(pixel_mm=(0.9, 2.5)),
    origin=triples(st.floats(-500, 500)),
    offset=triples(st.floats(-9, 9)),
    suffix=st.sampled_from([".mha", ".nii", ".nrrd"]),
)
def test_a_lesion_is_found_and_reported_where_it_is(t2w, adc, origin, offset, suffix):
    centre = np.add(origin, offset)
    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteImage(ball(t2w, centre=centre, shift=origin), Path(folder, f"t2w{suffix}"))
        sitk.WriteImage(ball(adc, centre=centre, shift=np.add(origin, (5, -4, 2))), Path(folder, f"adc{suffix}"))
        exam = Exam(t2w=read_volume(Path(folder, f"t2w{suffix}")), adc=read_volume(Path(folder, f"adc{suffix}")))
    working = to_working_grid(exam)
    for channel in (Scan.T2W.channel, Scan.ADC.channel):
        values = working.channels[channel].astype(np.float32) * working.scales[channel]
        dark = Region.of((values > 0) & (values < 1100))
        gland = Region(dark.box.shifted((0, 0, -10)), dark.mask)
        native = Geometry.of(exam.t2w)
        lesion = resample_region(dark, working.grid, native)
        position = native.to_patient(lesion.centroid)
        assert np.linalg.norm(position - centre) < 1.0
        assert 0.7 < lesion.voxels * native.voxel_ml / (4 / 3 * np.pi * RADIUS_MM**3 / 1000) < 1.2
        assert side_of(dark, gland, working.grid) is Side.LEFT
        assert position[0] > working.grid.to_patient(gland.centroid)[0] + 5


@settings(max_examples=10)
@given(grid=grids(pixel_mm=(2.0, 4.0)), origin=triples(st.floats(-500, 500)), offset=triples(st.floats(-9, 9)))
def test_dicom_slices_put_a_lesion_where_it_is(grid, origin, offset):
    centre = np.add(origin, offset)
    with tempfile.TemporaryDirectory() as folder:
        write_series(folder, ball(grid, centre=centre, shift=origin), T2W, number=1)
        files = list_files(Path(folder)).files
        (study,) = dicom_studies(files, closed={})
        (stack,) = study.stacks
        stack.check()
        image = study.stored(stack).read().image
    again = ball(Geometry.of(image), centre=centre, shift=(0, 0, 0))
    assert np.abs(sitk.GetArrayFromImage(image).astype(int) - sitk.GetArrayViewFromImage(again)).max() <= 1
