"""The model that a fine-tuning run starts from."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace
from torch import Tensor

from cspca.errors import ModelError
from cspca.model.graph import CLASSES, Convolution
from cspca.model.manifest import Manifest, Member, model_folder
from cspca.model.training_exams import TrainingExams
from cspca.model.weights import read_weights
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import fits, trace_layers
from cspca_training.recipe import RECIPE_NAMES, Recipe, load_recipe


@dataclass(frozen=True)
class InitialModel:
    folder: Path
    exams: TrainingExams

    @classmethod
    def open(cls, source: str | PathLike[str]) -> Self:
        """A model folder, or "starter"."""
        folder = model_folder(source)
        return cls(folder, TrainingExams.open(folder))

    @property
    def manifest(self) -> Manifest:
        return self.exams.manifest

    def weights(self, member: Member) -> dict[str, Tensor]:
        return read_weights(self.folder, member)

    def own_recipe(self) -> Recipe:
        """The recipe that the model was trained with, less any fixed number of steps.

        Format 1 stored only the recipe's name, so the built-in one of that name stands in, with the model's view.
        """
        provenance = self.manifest.provenance
        if provenance.recipe_fields is None:
            built_in = load_recipe(provenance.recipe if provenance.recipe in RECIPE_NAMES else "default")
            return replace(built_in, view=self.manifest.graphs[0].view)
        try:
            stored = msgspec.convert(provenance.recipe_fields, Recipe)
        except msgspec.ValidationError as cause:
            raise ModelError(f"The recipe in {self.folder} cannot be read ({cause}): give --recipe.") from cause
        return replace(stored, schedule=replace(stored.schedule, steps=None))

    def members_for(self, recipe: Recipe) -> list[Member]:
        """The members whose weights fit the recipe's network. The zone output and how it predicts may differ."""
        network = build_network(recipe)
        layers = trace_layers(network)

        def is_alike(member: Member) -> bool:
            graph = self.manifest.graphs[member.graph]
            view = replace(graph.view, flip_averaging=recipe.view.flip_averaging, search=recipe.view.search)
            return (view, graph.layers) == (recipe.view, layers) and fits(network, self.weights(member))

        members = [member for member in self.manifest.members if is_alike(member)]
        if not members:
            advice = "leave out --recipe and any --set of those, to fine-tune it with its own recipe"
            if self.manifest.provenance.recipe_fields is None:
                advice = f"give the --recipe ({self.manifest.provenance.recipe}) and --set that it was trained with"
            raise ModelError(f"{self.folder} has another network or view than the recipe {recipe.name}: {advice}.")
        return members

    def knows_zones(self) -> bool:
        """Whether every member has an output for the peripheral zone."""
        return all(self._outputs(member) > CLASSES for member in self.manifest.members)

    def _outputs(self, member: Member) -> int:
        layers = self.manifest.graphs[member.graph].layers
        last = [layer for layer in layers if isinstance(layer, Convolution)][-1]
        return len(self.weights(member)[f"{last.name}.weight"])
