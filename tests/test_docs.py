"""Runs the manual's commands and snippets, each block in a folder that holds the files it names."""

import re
import runpy
import shlex
import shutil
import urllib.request
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tifffile
import typer.main
import useq
import zarr
from typer.testing import CliRunner

import streamtrack
from streamtrack.cli import page_server
from streamtrack.cli.app import app
from streamtrack.microscope.devices import simulated_core
from streamtrack.review import server
from streamtrack.simulation.scene import Scene
from tests.scenes import save_challenge, save_tiffs, save_zarr
from tests.truth.sequences import save_ctmc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks_in(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


BLOCKS = {f"{page.stem}-{k}": block for page in PAGES if page != TUTORIAL for k, block in enumerate(blocks_in(page))}
ELSEWHERE = re.compile(r"://|\.nd2|MMConfig|--scheduler|--device (cuda|webgpu|tensorrt|coreml)|^streamtrack benchmark")
"""These need a server, a vendor's file, a microscope, a GPU or minutes. Here they are only parsed."""
BRIEFLY = {"--follow": "--idle-timeout 0.3", "train": "--minutes 0.01", "tune": "--trials 2", "demo": "--frames 3"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, shots, movie):
    folder = tmp_path_factory.mktemp("inputs")
    image = zarr.create_group(folder / "plate.ome.zarr").create_group("A1")
    axes = [{"name": name, "type": {"t": "time", "c": "channel"}.get(name, "space")} for name in "tcyx"]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 4}]}]
    channels = [{"label": "H2B"}, {"label": "GFP"}]
    image.attrs["ome"] = {
        "version": "0.5",
        "multiscales": [{"axes": axes, "datasets": datasets}],
        "omero": {"channels": channels},
    }
    image.create_array("0", data=np.stack([movie, movie // 2], axis=1), chunks=(1, 1, *movie.shape[1:]))
    save_zarr(folder / "movie.zarr", movie)
    for name in ("movie.tif", "other.tif"):
        tifffile.imwrite(folder / name, movie, metadata={"axes": "TYX"})
    for name in ("frames", "other-movie"):
        save_tiffs(folder / name, movie)
    save_tiffs(folder / "masks", [shot.labels.astype(np.uint16) for shot in shots])
    save_challenge(folder, shots)
    save_challenge(folder / "data", shots[:4])
    save_ctmc(folder / "3T3-run01", shots)
    for name in ("3T3-run01", "3T3-run03"):
        save_ctmc(folder / "CTMC-v1" / name, shots[:4])
        for tracker in ("ours", "theirs", "deepsort"):
            (folder / tracker).mkdir(exist_ok=True)
            shutil.copy(folder / "CTMC-v1" / name / "gt/gt.txt", folder / tracker / f"{name}.txt")
    run = streamtrack.track(folder / "plate.ome.zarr", folder / "run", channel="H2B")
    shutil.copytree(run.path, folder / "old-run")
    run.table()[["frame", "y_px", "x_px", "major_px", "minor_px", "angle_deg"]].to_csv(
        folder / "spots.csv", index=False
    )
    (folder / "plate.csv").write_text("well,drug\nA1,DMSO\n")
    streamtrack.export(run, "napari", folder / "tracks.npz")
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "lab"))


def draw_one_cell(subject, port, browser):
    """In place of a person at the page."""
    with server.serving(subject, port) as address:
        assert urllib.request.urlopen(address).status == 200
        if subject.page == "annotate":
            subject.backend("0").edit(
                b'{"do":"draw","kind":"box","frame":0,"y_px":50,"x_px":50,"width_px":20,"height_px":20}', 0
            )


def blocks(language):
    return pytest.mark.parametrize(
        "text", [pytest.param(t, id=k) for k, (block_language, t) in BLOCKS.items() if block_language == language]
    )


@blocks("sh")
def test_commands(text, here, monkeypatch, quick_export):
    monkeypatch.setattr(page_server, "serve", draw_one_cell)
    run_commands(text)


def test_the_tutorial_runs_from_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page_server, "serve", draw_one_cell)
    monkeypatch.setitem(BRIEFLY, "demo", "--frames 10")
    for language, text in blocks_in(TUTORIAL):
        if language == "sh":
            run_commands(text)
        elif language == "python":
            exec(text, {})
    written = {"preview.png", "report.html", "cells.csv", "summary.csv", "trees.png", "cycles.png"}
    assert written <= {file.name for file in tmp_path.iterdir()}


def run_commands(text):
    for line in re.split(r"\n|&&", text.replace("\\\n", " ")):
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "pip":
            for extras in re.findall(r"\[(.*?)]", line.partition("#")[0]):
                assert all(f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text() for extra in extras.split(","))
        elif program == "python" and words[0] == "-m":
            assert find_spec(words[1])
        elif program == "streamtrack" and ELSEWHERE.search(line):
            typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
        elif program == "streamtrack":
            if words[0] == "train" and not find_spec("torch"):
                pytest.skip("training needs torch")
            if words[0] == "track":
                shutil.rmtree(words[words.index("-o") + 1], ignore_errors=True)
            result = CliRunner().invoke(
                app, words + " ".join(BRIEFLY.get(word, "") for word in words).split(), catch_exceptions=False
            )
            assert result.exit_code == 0, result.output


class Segmenter:
    """Answers as Cellpose's and StarDist's models do: with labels first."""

    def eval(self, image):
        return image > 300, None, None

    predict_instances = eval


@blocks("python")
def test_snippets(text, here, movie, shots):
    names = {name: getattr(streamtrack, name) for name in streamtrack.__all__}
    names |= {"np": np, "camera": movie, "image": movie[0], "labels": shots[0].labels, "revisit": print}
    names |= {"my_camera": lambda: ((t, "A1", image) for t, image in enumerate(movie))}
    names |= dict.fromkeys(("cellpose_model", "stardist_model"), Segmenter())
    movie.astype(np.uint16).tofile("movie.raw")
    if "viewer" in text:
        names["viewer"] = pytest.importorskip("napari.components").ViewerModel()
    if channel := re.search(r'attach\(.*channel="(\w+)"', text):
        names["core"] = core = simulated_core({(0.0, 0.0): Scene(shape=(96, 96), cells=4)})
        core.renameConfig("Channel", "nuclei", channel[1])
        names["sequence"] = useq.MDASequence(time_plan={"interval": 0.001, "loops": 3}, channels=[channel[1]])
    if "open_run(" not in text:
        shutil.rmtree("run")
    Path("snippet.py").write_text(
        re.sub(r"follow=True(, idle_timeout_s=\d+)?", "follow=True, idle_timeout_s=0.3", text), "utf-8"
    )
    runpy.run_path("snippet.py", names, "__main__")


@blocks("toml")
def test_settings(text, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    assert streamtrack.Settings.from_toml(tmp_path / "s.toml") != streamtrack.Settings()


@blocks("yaml")
def test_plans(text, tmp_path):
    (tmp_path / "plan.yaml").write_text(text)
    assert useq.MDASequence.from_file(tmp_path / "plan.yaml").sizes["t"] > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_page_is_listed_and_every_setting_described():
    assert all(f"(docs/{page.name})" in (ROOT / "README.md").read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert all(re.search(rf"[ \[]{page.name}", (ROOT / "mkdocs.yml").read_text()) for page in ROOT.glob("docs/*.md"))
    described = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [name for name in streamtrack.Settings.model_fields if f"`{name}`" not in described] == ["paper"]


def test_the_api_reference_has_every_public_name():
    documented = re.findall(r"^::: streamtrack\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert set(streamtrack.__all__) <= set(documented)
