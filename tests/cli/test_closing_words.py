from typer.testing import CliRunner

from streamtrack import open_run
from streamtrack.cli.app import app
from tests.scenes import discs, division_at, save_tiffs


def said(*arguments):
    return CliRunner().invoke(app, ["track", *map(str, arguments)], catch_exceptions=False).stdout


def test_linking_a_corrected_run_again_says_that_the_corrections_stay_behind(tmp_path):
    said("--labels", save_tiffs(tmp_path / "masks", map(discs, division_at(2, 4))), "-o", run := tmp_path / "run")
    assert "correction" not in said("--detections", run, "-o", tmp_path / "a").replace(str(tmp_path), "")
    open_run(run).corrections().delete(2)
    assert "has 1 correction, which this run does not carry over" in said("--detections", run, "-o", tmp_path / "b")
