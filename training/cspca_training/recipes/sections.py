"""The tables of a recipe. Left out, a field has the value of the paper's 2D image-tag model."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
Millimetres = Annotated[float, Meta(ge=0, le=96)]
Bounds = tuple[Amount, Amount]


class Objective(StrEnum):
    SUPERVISED = "supervised"
    """Cross-entropy and generalised Dice."""
    PARTIAL_CE = "partial-ce"
    """Partial cross-entropy, and negative cross-entropy for absent classes."""
    SIZE = "size"
    """Partial cross-entropy, and the size constraint."""


class Norm(StrEnum):
    INSTANCE = "instance"
    BATCH = "batch"


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Architecture(Section, frozen=True, kw_only=True):
    """The DynUNet.

    Attributes:
        filters: The channels of each level.
        strides: How much each level shrinks the one above.
        in_plane_levels: In 3D, the first so many levels have 1 x 3 x 3 kernels, and are shrunk in plane only.
        residual: Add each block's input to its output.
        zones: Add a fourth output for the peripheral zone, which is learnt inside the gland from zone masks.
    """

    filters: Annotated[tuple[Annotated[int, Meta(ge=2, le=1024)], ...], Meta(min_length=3)] = (32, 64, 128, 256)
    strides: tuple[Annotated[int, Meta(ge=1, le=2)], ...] = (1, 2, 2, 2)
    in_plane_levels: Annotated[int, Meta(ge=0)] = 0
    residual: bool = False
    norm: Norm = Norm.INSTANCE
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    zones: bool = False

    def __post_init__(self) -> None:
        if len(self.filters) != len(self.strides) or self.strides[0] != 1:
            raise ValueError("there must be one stride for each filter count, and the first must be 1")

    @property
    def slice_strides(self) -> tuple[int, ...]:
        """Each level's stride across slices, in 3D."""
        return tuple(1 if level <= self.in_plane_levels else stride for level, stride in enumerate(self.strides))


class Loss(Section, frozen=True, kw_only=True):
    """The terms of the loss.

    Attributes:
        class_weights: On the cross-entropy of background, gland and lesion.
        average_by_class: Average the cross-entropy within each class, so that a few scribbles count as much as a mask.
        constraint_weight: The paper's λ.
        gland_bounds: The voxels that a present gland may cover in a sample. If left out, 1 to all: the image tag.
        lesion_bounds: The same for scribbled lesions.
        hard_negative_weight: On the most lesion-like voxels of each sample that are known not to be lesion.
        zone_weight: On the cross-entropy of the peripheral zone, in a network that has that output.
    """

    objective: Objective = Objective.SIZE
    class_weights: tuple[Amount, Amount, Amount] = (1.0, 0.14, 0.22)
    average_by_class: bool = False
    constraint_weight: Amount = 1e-5
    gland_bounds: Bounds | None = None
    lesion_bounds: Bounds | None = None
    hard_negative_weight: Amount = 0.0
    zone_weight: Amount = 0.5

    def __post_init__(self) -> None:
        if any(bounds and bounds[0] > bounds[1] for bounds in (self.gland_bounds, self.lesion_bounds)):
            raise ValueError("a lower bound must not exceed its upper bound")


class Schedule(Section, frozen=True, kw_only=True):
    """How long and how fast to train.

    Attributes:
        epochs: An epoch is as many draws as there are samples: slices in 2D, and exams in 3D.
        fine_tuning_epochs: In place of `epochs`, when training starts from a model.
        least_steps: A floor under `epochs` for small data sets, when training from scratch.
        steps: If given, in place of all three.
        batch: Samples a step, over all processes.
        anneal: Warm the learning rate up, and let it fall to zero along a cosine.
        weight_average: Keep a moving average of the weights, which decays by this factor a step. With 0, keep none.
        validations: How often the held-out cases are scored during training.
        snapshots: How many evenly spaced checkpoints compete on the validation fold. With 1, the last is kept.
        compile: On a GPU, compile the step with torch.compile.
    """

    epochs: Count = 200
    fine_tuning_epochs: Count = 200
    least_steps: Count = 1
    steps: Count | None = None
    batch: Count = 32
    learning_rate: Amount = 1e-3
    weight_decay: Amount = 1e-4
    anneal: bool = False
    gradient_clip: Amount | None = None
    weight_average: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    validations: Annotated[int, Meta(ge=0)] = 10
    snapshots: Count = 20
    compile: bool = True
    seed: Annotated[int, Meta(ge=0)] = 0


class Insertion(Section, frozen=True, kw_only=True):
    """Simulated lesions and benign findings in real lesion-free glands. Both fade as positive exams grow in number.

    Attributes:
        even_at: With this many positive exams, half of the lesions seen are real.
        look_alike_share: With no positive exam, the share of lesion-free gland that gets a benign finding.
    """

    even_at: Count = 50
    look_alike_share: Share = 0.6


class Augmentation(Section, frozen=True, kw_only=True):
    """How far `augment` varies anatomy and scanner. A gain, gamma, zoom or stretch is the largest natural logarithm.

    Attributes:
        mirror: The chance that left and right are swapped.
        stretch: Along each axis of a slice, on top of `zoom`.
        shift_mm: How far a patch may lie from the middle of the gland.
        wander: The chance that it may lie up to `wander_mm` away instead, which shows what is not gland.
        warp_mm: The spread of a smooth deformation.
        misalignment_mm: The spread of the diffusion scans' shift against the T2.
        distortion_mm: The spread of their own smooth deformation.
        adc_offset: The largest error in the ADC's calibration, in normalised units.
        blank_low_adc: The chance that the ADC is blanked where there is little signal.
        fill_low_adc: The chance that the diffusion scans hold noise there.
        partial_diffusion: The chance that the diffusion scans cover only part of a lesion-free sample.
        drop_high_b: The chance that there is no high-b scan.
        blur: The chance that a scan is softened or sharpened.
        noise: The chance that a scan gets noise, with a spread of up to its `noise_levels` (T2, ADC, high-b).
    """

    mirror: Share = 0.5
    rotation_degrees: Annotated[float, Meta(ge=0, le=180)] = 14.3
    zoom: Share = 0.25
    stretch: Share = 0.1
    shift_mm: Millimetres = 14.0
    wander: Share = 0.25
    wander_mm: Millimetres = 58.0
    warp_mm: Millimetres = 2.5
    misalignment_mm: Millimetres = 1.2
    distortion_mm: Millimetres = 0.8
    t2w_gamma: Share = 0.4
    t2w_gain: Share = 0.3
    high_b_gamma: Share = 0.5
    high_b_gain: Share = 0.35
    bias_field: Share = 0.3
    adc_gain: Share = 0.14
    adc_offset: Share = 0.05
    blank_low_adc: Share = 0.5
    fill_low_adc: Share = 0.4
    partial_diffusion: Share = 0.15
    drop_high_b: Share = 0.3
    blur: Share = 0.5
    noise: Share = 0.6
    noise_levels: tuple[Share, Share, Share] = (0.12, 0.14, 0.2)


class Boxes(Section, frozen=True, kw_only=True):
    """A Retina U-Net that learns cuboids round lesions, in place of the U-Net. Sizes are (z, y, x) voxels.

    Attributes:
        patch: What one sample shows.
        anchors: The box shapes at the finest level. Each coarser level doubles them.
        head_filters: The channels of the feature pyramid and the heads.
    """

    patch: tuple[Count, Count, Count] = (16, 64, 64)
    anchors: Annotated[tuple[tuple[Count, Count, Count], ...], Meta(min_length=1)] = (
        (2, 6, 6),
        (2, 10, 10),
        (4, 8, 8),
        (4, 12, 12),
    )
    head_filters: Annotated[int, Meta(ge=8, le=1024, multiple_of=8)] = 128
