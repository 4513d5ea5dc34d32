import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from streamtrack import open_run
from streamtrack.runs.metadata import PositionDescription, PositionMetadata, Software, SourceLayout
from streamtrack.units import Calibration

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize(("sample", "version"), [("run-format-1", "0.1.0"), ("run-0.2.0/run", "0.2.0")])
def test_a_released_runs_file_is_read_whole(tmp_path, sample, version):
    run = open_run(shutil.copytree(SAMPLES / sample, tmp_path / "run"))
    assert run.metadata().version == run.metadata().first_software.version == version
    assert run.metadata().to_stored() == run.facts()
    assert run.metadata().has_own_cells == (version == "0.1.0")


def test_a_released_position_is_read_whole(tmp_path):
    metadata = open_run(shutil.copytree(SAMPLES / "run-format-1", tmp_path / "run"), "B2").position().metadata()
    assert dataclasses.replace(metadata, settings={}) == PositionMetadata(
        calibration=Calibration(pixel_size_um=0.65),
        layout=SourceLayout((80, 96), "uint16", "tyx", "channel nuclei"),
        channels=("nuclei", "reporter"),
        name="B2",
        shape=(80, 96),
        newest_frame=11,
        frontier=5,
        highest_id=6,
    )
    assert (metadata.delay_frames, metadata.frame_count, metadata.tracked_channel_name) == (6, 12, "nuclei")


def test_a_description_comes_back_from_json():
    layout = SourceLayout((4, 5), "uint8", "tcyx", "channel a table of points")
    description = PositionDescription(Calibration(0.5), {"delay_frames": 3}, Software("1", "a"), layout, ("a", "b"), 1)
    stored = json.loads(json.dumps(description.to_stored()))
    assert PositionMetadata.from_stored(stored) == PositionMetadata(**vars(description))


def test_the_first_versions_told_bare_points_in_words():
    assert SourceLayout.from_stored({"picked": "a table of points, channel 1"}).bare_points
    assert not SourceLayout.from_stored({"picked": "a table of shapes"}).bare_points
