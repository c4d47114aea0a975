"""The manual: its commands parse and run, its examples work, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from itertools import pairwise
from pathlib import Path

import pytest
import SimpleITK as sitk
from typer.main import get_command
from typer.testing import CliRunner

from cspca.cli import app
from cspca.phantom import phantom
from cspca_training.cli.options import recipe_overrides
from cspca_training.labels.picai_labels import read_picai_labels
from cspca_training.recipe import load_recipe
from cspca_training.simulation.cohort import simulate
from dicom_builder import write_study
from scored_cohort import write_dataset

ROOT = Path(__file__).parents[1]
PAGES = [str(path.relative_to(ROOT)) for part in ("", "docs", "weights") for path in sorted((ROOT / part).glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
CSPCA = get_command(app)

TINY = ["--fold=0", "--steps=1", "--set=schedule.batch=2", "--set=schedule.snapshots=1"]
NARROW = [*TINY, "--set=network.filters=[2,2,2]", "--set=network.strides=[1,2,2]"]
SHRINK = {
    "simulate": ["--count=2", "--workers=1"],
    "prepare": ["--workers=1"],
    "predict": ["--workers=1"],
    "train": [*TINY, "--set=schedule.validations=0"],
    "evaluate": ["--bootstrap=2", "--subset"],
    "experiment": NARROW,
    "sweep": NARROW,
}
"""Options that are added to a command, in place of its own."""
ONLY_PARSED = {"experiment/", "boxes/", "sweep-it/"}
"""The outputs of commands that train a dozen models however small the data is."""
ONLY_PARSED |= {"scores-nndetection/", "site-model/"}  # they need nnDetection's predictions, and 60 exams


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, *languages):
    return [textwrap.dedent(code) for language, code in FENCE.findall(text_of(page)) if language in languages]


def examples(*languages):
    return [pytest.param(code, id=page) for page in PAGES for code in blocks(page, *languages)]


def commands(script, folder):
    """The words of each command that bash would start, with loops and variables expanded. None is started."""
    script = re.sub(r"(^|&& )(?=[\w./-]*/)", r"\1command_not_found_handle ", script, flags=re.MULTILINE)
    recorder = r"""command_not_found_handle() { local IFS=$'\t'; echo "$*" >> "$RECORD"; }"""
    environment = {"PATH": "/nowhere", "RECORD": str(record := folder / "commands"), "SLURM_ARRAY_TASK_ID": "0"}
    record.write_text("")
    script = f"{recorder}\n{re.sub(r' < [^ ]+', '', script)}\nwait"
    subprocess.run([shutil.which("bash"), "-euc", script], env=environment, cwd=folder, check=True)
    return [line.split("\t") for line in record.read_text().splitlines()]


def cspca_arguments(words):
    """What follows `cspca`, also under torchrun, srun or docker."""
    start = next((place for place, word in enumerate(words) if Path(word).name == "cspca"), len(words))
    return [] if "pip" in map(os.path.basename, words) else words[start + 1 :]


def parse(arguments):
    """The parameters that the real command line makes of them. A recipe and its settings have to load."""
    command, rest = CSPCA, [word for word in arguments if word != "--help"]
    while rest and hasattr(command, "commands"):
        command = command.commands[rest.pop(0)]
    if not rest:
        return {}
    given = command.make_context(command.name, rest).params
    if "settings" in given:
        recipes = [given["recipe"]] if isinstance(given["recipe"], str) else given["recipe"] or ["default"]
        for recipe in recipes:
            load_recipe(recipe, recipe_overrides(given["settings"], given["steps"]))
    return given


def check_script(words):
    """A script of ours exists and knows its options, and so does a target of the Makefile."""
    if words[0] == "make":
        targets = [word for word in words[1:] if re.fullmatch(r"[\w-]+", word)]
        assert all(re.search(rf"^{target}:", text_of("Makefile"), re.MULTILINE) for target in targets), words
    for place, word in enumerate(words):
        if word.endswith((".sh", ".py")):
            assert all(option in text_of(word) for option in words[place:] if option.startswith("--")), words
            assert (ROOT / word).is_file(), words


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses(page, tmp_path):
    inline = re.findall(r"`((?:cspca |python \S+\.py|make |docker |\./\w+\.sh)[^`]*)`", FENCE.sub("", text_of(page)))
    for words in commands("\n".join([*blocks(page, "sh", "bash"), *(" ".join(s.split()) for s in inline)]), tmp_path):
        check_script(words)
        parse(cspca_arguments(words))


def every_command(command=CSPCA, path=()):
    yield path
    for name, below in getattr(command, "commands", {}).items():
        yield from every_command(below, (*path, name))


@pytest.mark.parametrize("path", list(every_command()), ids=" ".join)
def test_every_help_has_an_example_of_its_command(path, tmp_path):
    printed = CliRunner().invoke(app, [*path, "--help"]).output
    example = re.search(r"Example: (.*?)(\n\n|\Z)", printed, re.DOTALL)[1]
    (words,) = commands(re.sub(r"\$\(.*\)", "1", " ".join(example.replace("-\n", "-").split())), tmp_path)
    assert words[: len(path) + 1] == ["cspca", *path]
    assert parse(words[1:])


@pytest.mark.parametrize("wrong", ["train d -o r --step 5", "train d -o r --set loss.wait=1", "evaluate r -o s"])
def test_a_wrong_command_does_not_parse(wrong):
    with pytest.raises(Exception, match=r"--step|wait|truth"):
        parse(wrong.split())


def _needs_marks(words):
    """test/review takes these commands, and those that follow `cspca review`, through a browser."""
    return any(before == "--labels" and word.startswith("results") for before, word in pairwise(words))


def cspca(name, *arguments):
    shrunk = {option.partition("=")[0] for option in SHRINK.get(name, ())} - {"--set"}
    words = ["", *map(str, arguments)]
    own = [word for before, word in pairwise(words) if word not in shrunk and before not in shrunk - {"--subset"}]
    result = CliRunner().invoke(app, [name, *own, *SHRINK.get(name, ())], catch_exceptions=False)
    assert result.exit_code == 0, (name, arguments, result.output)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A small, simulated one of each input that the manual supposes its reader to have."""
    folder = tmp_path_factory.mktemp("manual") / "cohort"
    plan = simulate(folder, count=4, positive_share=0.5, workers=1)
    labels, names = read_picai_labels(folder / "picai_labels"), [case.name for case in plan.cases]
    (folder / "scribbles").mkdir()
    for number, case in enumerate(sorted(plan.cases, key=lambda case: not case.positive), start=1):
        (exam := folder / f"exams/exam0{number}").mkdir(parents=True)
        for scan in folder.glob(f"images/*/{case.name}_*"):
            os.link(scan, exam / scan.name.rpartition("_")[2])
        if case.positive:
            inside = sitk.BinaryErode(sitk.ReadImage(labels[case.name].lesion_mask) > 0, (2, 2, 0))
            sitk.WriteImage(inside, folder / f"scribbles/{exam.name}.nii.gz")
    shutil.copytree(folder / "exams/exam01", folder / "new-exams/exam05", copy_function=os.link)
    (folder / "negatives.csv").write_text("case,cspca\nexam03,no\nexam04,no\n")
    (folder / "biopsies.csv").write_text("case,cspca\nexam01,yes\nexam02,yes\nexam03,no\nexam04,no\n")
    (folder / "biopsy.csv").write_text("\n".join(["case,ISUP", *(f"{c.name},{3 * c.positive}" for c in plan.cases)]))
    (folder / "splits/picai").mkdir(parents=True)
    (folder / "splits/picai/splits.json").write_text(json.dumps([{"val": names[::2]}, {"val": names[1::2]}]))
    write_study(folder / "export", phantom().exam)
    write_dataset(folder / "picai")
    write_dataset(folder / "prostate158", first=11, count=2)
    cspca("predict", folder / "images", "-o", folder / "results")
    (folder / "other-results").symlink_to("results")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if any("cspca " in code for code in blocks(page, "sh"))])
def test_a_page_runs_from_top_to_bottom(page, stand_ins, tmp_path, monkeypatch):
    """Its `cspca` and `process.py` commands, that is. Images and installs are tested in test/system."""
    monkeypatch.chdir(tmp_path)
    for words in commands("\n".join(blocks(page, "sh")), tmp_path):
        if "challenge" in words:
            words += ["--set=network.filters=[2,2,2,2,2,2]", "--set=patch_mm=[32,32,24]"]
        if words[:2] == ["python", "process.py"]:
            subprocess.run([sys.executable, ROOT / "process.py", *words[2:]], check=True)
        elif "review" in words:
            return
        elif Path(words[0]).name == "cspca" and not ONLY_PARSED & set(words) and not _needs_marks(words):
            inputs = {word.partition("/")[0] for before, word in pairwise(words) if before != "-o"}
            for stand_in in stand_ins.iterdir():
                if stand_in.name in inputs and not Path(stand_in.name).exists():
                    Path(stand_in.name).symlink_to(stand_in)
            cspca(*words[1:])


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("results", "biopsy.csv"):
        Path(name).symlink_to(stand_ins / name)
    exec(code, {})


@pytest.mark.parametrize("code", examples("toml"))
def test_a_toml_example_is_a_recipe(code, tmp_path):
    (tmp_path / "mine.toml").write_text(code)
    assert load_recipe(tmp_path / "mine.toml").name == "mine"


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", FENCE.sub("", text_of(page))):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"]({page})" not in text_of("README.md")] == []
