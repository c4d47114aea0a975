import pytest

from cspca.errors import InputError
from cspca_training.recipe import RECIPE_NAMES, Recipe, load_recipe


def test_the_built_in_recipes():
    kinds = ("supervised", "partial-ce", "it", "cb")
    assert set(RECIPE_NAMES) == {"default", *(f"paper-{d}-{kind}" for d in ("2d", "3d") for kind in kinds)}
    assert [load_recipe(name).name for name in RECIPE_NAMES] == list(RECIPE_NAMES)
    assert load_recipe("paper-2d-it") == Recipe(name="paper-2d-it")


def test_the_papers_settings():
    flat, solid = load_recipe("paper-2d-cb"), load_recipe("paper-3d-cb")
    assert (flat.loss.lesion_bounds, flat.loss.gland_bounds) == ((5, 500), (100, 2500))
    assert (solid.loss.lesion_bounds, solid.loss.gland_bounds) == ((30, 4000), (10_000, 40_000))
    assert (flat.loss.constraint_weight, solid.loss.constraint_weight) == (1e-5, 1e-8)
    assert (solid.schedule.epochs, solid.schedule.learning_rate, solid.schedule.weight_decay) == (200, 1e-3, 1e-4)


def test_a_file_as_notepad_saves_it_extends_a_recipe(tmp_path):
    path = tmp_path / "longer.toml"
    path.write_bytes('extends = "default"\r\n[schedule]\r\nepochs = 300\r\n'.encode("utf-8-sig"))
    assert load_recipe(path) == load_recipe("default", {"name": "longer", "schedule.epochs": 300})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[schedule]\nepoch = 3", "unknown field `epoch`"),
        ("[schedule]\nlearning_rate = nan", "learning_rate"),
        ("[schedule]\nbatch = 0", "batch"),
        ("[loss]\nlesion_bounds = [9, 1]", "lower bound"),
        ('[loss]\nobjective = "supervised"', "dense_gland"),
        ("[network]\nfilters = [8, 8, 8]", "one stride for each"),
        ("augment = true", "framing"),
        ('extends = "other.toml"', "built-in"),
        ("# extends nothing\n[schedule]\nepochs = 300", "not complete"),
        ("scribbles = erosion", "line 2"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "faulty.toml").write_text(text if "extends" in text else f'extends = "paper-2d-it"\n{text}')
    with pytest.raises(InputError, match=cause):
        load_recipe(tmp_path / "faulty.toml")
