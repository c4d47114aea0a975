"""The same marks, saved in each form that ITK-SNAP and 3D Slicer save, and read back as `prepare` reads them."""

import gzip
import json
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from cspca.imaging.geometry import Box
from cspca.imaging.resampling import to_image
from cspca.imaging.working import working_grid
from cspca_training.labels.annotation import annotate
from cspca_training.labels.drawing import ScanGrids
from cspca_training.labels.labelling import CaseLabels
from cspca_training.labels.legend import Legend

FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"


def read_back(t2w, *, meanings=(), diffusion=(), shift_mm=None, voxel_hash=None, **files):
    """What a case with these label files gets on its working grid."""
    legend, grid = Legend.parse(meanings), working_grid(t2w)
    grids = ScanGrids(t2w, diffusion, shift_mm)
    files = CaseLabels(**{"patient": "p"} | files)
    found = annotate(files, grids, legend=legend, mask_legend=legend, voxel_hash=voxel_hash)
    return SimpleNamespace(**vars(found), labels=found.labels(grid), truth=found.truth(), notes=found.notes(grid))


def write_label_map(path, marks, grid, *, orientation=None):
    """`marks` maps names to masks. They get the values 1, 2 and so on, and earlier ones are drawn on top."""
    voxels = np.zeros(grid.shape, np.uint16)
    for value, mask in reversed(list(enumerate(marks.values(), start=1))):
        voxels[mask] = value
    image = to_image(voxels, grid)
    sitk.WriteImage(sitk.DICOMOrient(image, orientation) if orientation else image, path)


def write_segmentation(path, marks, grid, *, layered=True, space="LPS", values=True):
    """A .seg.nrrd cropped to its segments. Without `values` it is as Slicer 4.10 wrote it."""
    box = Box.around(np.any(list(marks.values()), axis=0))
    box = box if all(box.shape) else Box((0, 0, 0), (1, 1, 1))
    layers = np.zeros((*box.shape, len(marks) if layered else 1), np.uint8)
    fields = []
    for number, (name, mask) in enumerate(marks.items()):
        layer, value = (number, 1) if layered else (0, number + 1)
        layers[..., layer][box.cut(mask)] = value
        fields.append(f"Segment{number}_Name:={name}")
        if values:
            fields += [f"Segment{number}_Layer:={layer}", f"Segment{number}_LabelValue:={value}"]

    def vector(numbers):
        return "({},{},{})".format(*in_space(numbers, space))

    header = [
        "NRRD0004",
        "type: unsigned char",
        f"dimension: {4 if layered else 3}",
        f"space: {'left-posterior-superior' if space == 'LPS' else 'right-anterior-superior'}",
        f"sizes: {f'{len(marks)} ' * layered}{' '.join(map(str, box.shape[::-1]))}",
        f"space directions: {'none ' * layered}{' '.join(map(vector, (grid.axes * grid.spacing).T))}",
        f"kinds: {'list ' * layered}domain domain domain",
        "encoding: gzip",
        f"space origin: {vector(grid.to_patient(box.start))}",
        *fields,
        f"Segmentation_ReferenceImageExtentOffset:={' '.join(map(str, box.start[::-1]))}",
    ]
    path.write_bytes("\n".join([*header, "", ""]).encode() + gzip.compress(layers.tobytes()))


def write_markups(path, marks, grid, *, space="LPS", kind="Fiducial"):
    points = [
        {"label": label, "position": position, "positionStatus": "defined"}
        for label, position in clicks(marks, grid, space)
    ]
    unplaced = {"label": "lesion-0", "position": [0, 0, 0], "positionStatus": "undefined"}
    markup = {"type": kind, "coordinateSystem": space, "coordinateUnits": "mm", "controlPoints": [*points, unplaced]}
    path.write_text(json.dumps({"markups": [markup]}, indent=4))


def write_fcsv(path, marks, grid, *, space="LPS", old=False):
    """Slicer 4.10 gave the space as a number, and Slicer 5 adds two columns that its header does not name."""
    header = [
        f"# Markups fiducial file version = {'4.10' if old else '5.6'}",
        f"# CoordinateSystem = {['RAS', 'LPS'].index(space) if old else space}",
        f"# columns = {FCSV_COLUMNS}",
    ]
    rows = [
        f"{number},{x},{y},{z},0,0,0,1,1,1,0,{label},,{'' if old else ',2,0'}"
        for number, (label, (x, y, z)) in enumerate(clicks(marks, grid, space))
    ]
    path.write_text("\n".join([*header, *rows, "" if old else "99,0,0,0,0,0,0,1,1,1,0,lesion-0,,,0,0"]))


def clicks(marks, grid, space):
    """A point somewhere in each marked voxel."""
    jitter = np.random.default_rng(0)
    for name, mask in marks.items():
        for number, index in enumerate(np.argwhere(mask), start=1):
            yield f"{name}-{number}", in_space(grid.to_patient(index + jitter.uniform(-0.45, 0.45, 3)), space)


def in_space(vector, space):
    return (np.multiply(vector, (-1, -1, 1)) if space == "RAS" else np.asarray(vector)).tolist()


FORMS = {
    "itk-snap": (".nii.gz", write_label_map, {}),
    "itk-snap, reoriented": (".nrrd", write_label_map, {"orientation": "RAI"}),
    "segmentation": (".seg.nrrd", write_segmentation, {"layered": False}),
    "segmentation, layered": (".seg.nrrd", write_segmentation, {}),
    "segmentation, Slicer 4.10": (".seg.nrrd", write_segmentation, {"space": "RAS", "values": False}),
    "markups, LPS": (".mrk.json", write_markups, {}),
    "markups, RAS": (".mrk.json", write_markups, {"space": "RAS"}),
    "fcsv, LPS": (".fcsv", write_fcsv, {}),
    "fcsv, RAS": (".fcsv", write_fcsv, {"space": "RAS"}),
    "fcsv, Slicer 4.10": (".fcsv", write_fcsv, {"space": "RAS", "old": True}),
}


def write_form(form, folder, case, marks, grid):
    suffix, write, options = FORMS[form]
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / f"{case}{suffix}", marks, grid, **options)
    return folder / f"{case}{suffix}"
