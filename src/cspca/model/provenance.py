"""What a model learnt from. Models are shared with strangers, so this holds no patient ID, case name or diagnosis."""

from typing import Any

from msgspec import Struct


class Provenance(Struct, frozen=True, kw_only=True):
    """The training of a model, and of any model that it was fine-tuned from.

    Attributes:
        recipe: The recipe's name.
        recipe_fields: The whole recipe, which fine-tuning starts from. Format 1 did not store it.
        inserted_lesions: Whether simulated lesions were painted into the training exams.
        voxel_hashes: `Exam.voxel_hash` of the exams that any member trained on. None can be guessed without the scan.
        unhashed_exams: How many training exams it cannot recognise, since they come from a format 1 data set or model.
    """

    recipe: str
    real_exams: int
    real_positive_exams: int
    simulated_exams: int
    inserted_lesions: bool
    initial_model: str | None = None
    recipe_fields: dict[str, Any] | None = None
    unhashed_exams: int = 0
    voxel_hashes: tuple[str, ...] = ()
