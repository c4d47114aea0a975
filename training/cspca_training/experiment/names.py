"""The names of the rows, in the paper's order."""

METHODS = {"supervised": "Supervised", "partial-ce": "Partial CE", "it": "CE + IT", "cb": "CE + IT + CB"}
DIMENSIONS = ("2d", "3d")
REFERENCE = "reference"
"""`REFERENCE_RECIPE` cross-validated on a test set. Its rows are named reference-<set>."""
REFERENCE_RECIPE = "paper-3d-supervised"
SCRIBBLES = "scribbles"
"""`SCRIBBLE_RECIPE` with each strategy of appendix F. Its rows are named scribbles-<strategy>."""
SCRIBBLE_RECIPE = "paper-2d-cb"


def paper_recipe(dimensions: str, method: str) -> str:
    return f"paper-{dimensions}-{method}"


UNET_LABELS = {
    paper_recipe(dimensions, method): f"{dimensions.upper()} {label}"
    for dimensions in DIMENSIONS
    for method, label in METHODS.items()
}
BOX_LABELS = {"paper-boxes-full": "Retina U-Net full", "paper-boxes-weak": "Retina U-Net weak"}
"""Our own detector, where the paper has nnDetection."""
ROW_LABELS = UNET_LABELS | BOX_LABELS


def row_label(name: str) -> str:
    if name.startswith(f"{SCRIBBLES}-"):
        return name.removeprefix(f"{SCRIBBLES}-").replace("-", " ").capitalize()
    return "Reference" if name == REFERENCE else ROW_LABELS.get(name, name)
