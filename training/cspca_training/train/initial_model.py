"""The model that a fine-tuning run starts from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from torch import Tensor

from cspca.errors import ModelError
from cspca.model.graph import Graph
from cspca.model.manifest import STARTER_MODEL, Manifest, Member, read_manifest
from cspca.model.weights import read_weights
from cspca_training.dataset import Dataset
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import stored_weights, trace_layers
from cspca_training.recipe import Recipe


@dataclass(frozen=True)
class InitialModel:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, source: str | Path, recipe: Recipe) -> Self:
        """A model folder, or "starter", whose network is the recipe's."""
        folder = STARTER_MODEL if source == "starter" else Path(source)
        manifest, network = read_manifest(folder), build_network(recipe)
        shapes = [
            {name: tensor.shape for name, tensor in weights.items()}
            for weights in (read_weights(folder, manifest.members[0]), stored_weights(network))
        ]
        if manifest.graphs != (Graph(view=recipe.view, layers=trace_layers(network)),) or shapes[0] != shapes[1]:
            raise ModelError(
                f"{folder} has another network or view than the recipe {recipe.name}: "
                f"fine-tune it with its own recipe, {manifest.provenance.recipe}."
            )
        return cls(folder, manifest)

    def member_for(self, dataset: Dataset, fold: int) -> Member:
        """The member that has seen the fewest of the fold's own patients. Ties give each fold a different one."""
        patients = {case.patient for case in dataset.cases if case.fold == fold}
        first = fold % len(self.manifest.members)
        members = self.manifest.members[first:] + self.manifest.members[:first]
        return min(members, key=lambda member: sum(self.manifest.trained_on(one, [member.fold]) for one in patients))

    def weights_for(self, dataset: Dataset, fold: int) -> dict[str, Tensor]:
        return read_weights(self.folder, self.member_for(dataset, fold))
