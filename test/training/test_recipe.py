import pytest

from cspca.errors import InputError
from cspca_training.recipe import RECIPE_NAMES, Recipe, load_recipe


def test_the_built_in_recipes():
    papers = {f"paper-{d}-{kind}" for d in ("2d", "3d") for kind in ("supervised", "partial-ce", "it", "cb")}
    assert set(RECIPE_NAMES) >= {"default", "challenge", *papers}
    assert all(load_recipe(load_recipe(name)) == load_recipe(name) for name in RECIPE_NAMES)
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
        ("[schedule]\nepoch = 3", "there is no field schedule.epoch, but there is schedule.epochs"),
        ("epochs = 3", "there is no field epochs, but there is schedule.epochs"),
        ("[view.normalisation]\ncolour = 3", r"there is no field view.normalisation.colour\. See"),
        ("[schedule]\nlearning_rate = nan", "schedule.learning_rate must be a number that is at least 0, not NaN"),
        ("[schedule]\nbatch = 0", "schedule.batch must be a whole number that is at least 1, not 0"),
        ("[schedule]\nsteps = 2024-01-01", 'schedule.steps must be a whole number .*, not "2024-01-01"'),
        ("schedule = 3", "schedule must be a table of fields, not 3"),
        ('augment = "yes"', 'augment must be true or false, not "yes"'),
        ('scribbles = "dots"', 'scribbles must be one of "random-valid", .*"none", not "dots"'),
        ("[view]\ndimensions = 4", "view.dimensions must be 2 or 3, not 4"),
        ("[view]\nspacing = [9, 9, 3]", r"view.spacing must be a list of 3 \(a number .* at most 2; .*not \[9, 9, 3\]"),
        ("[network]\nfilters = [8]", r"network.filters must be a list of 3 or more \(each a whole number"),
        ("[loss]\nlesion_bounds = [9, 1]", r"in \[loss\], a lower bound"),
        ('[loss]\nobjective = "supervised"', "dense_gland"),
        ("[network]\nfilters = [8, 8, 8]", "one stride for each"),
        ("[view]\ndimensions = 3", "20 slices thick, which the network's total stride of 8 does not divide"),
        ("[insertion]", "framing"),
        ('extends = "other.toml"', "not a built-in"),
        ("extends = [1]", "not a built-in"),
        ("# extends nothing\n[schedule]\nepochs = 300", "not complete"),
        ("scribbles = erosion", "line 2"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "faulty.toml").write_text(text if "extends" in text else f'extends = "paper-2d-it"\n{text}')
    with pytest.raises(InputError, match=cause):
        load_recipe(tmp_path / "faulty.toml")


def test_a_file_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "wide.toml").write_text('extends = "default"', encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        load_recipe(tmp_path / "wide.toml")


def test_a_recipe_of_the_first_release_still_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(
        """
        scribbles = "erosion-10"
        dense_gland = true
        scribble_reach_mm = 9
        augment = true
        extraction = "peaks"
        calibrate = true
        view = { framing = "gland", dimensions = 2 }
        network = { filters = [16, 32, 64], strides = [1, 2, 2], norm = "batch", dropout = 0.0 }
        loss = { objective = "size", average_by_class = true, lesion_bounds = [5, 500], hard_negative_weight = 1.0 }
        schedule = { epochs = 100, least_steps = 6000, anneal = true, gradient_clip = 1.0, snapshots = 1, seed = 3 }
        insertion = { even_at = 20, look_alike_share = 0.5 }
        """
    )
    recipe = load_recipe(str(tmp_path / "mine.toml"))
    assert recipe.augment and recipe.augmentation.drop_high_b == 0.3 and not recipe.network.zones
    assert (recipe.insertion.even_at, recipe.scribble_reach_mm, recipe.patch_shape) == (20, 9, (1, 96, 96))
