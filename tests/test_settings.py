import pytest

from streamtrack import Settings, StreamtrackError
from streamtrack.cli.settings_flags import settings_from
from streamtrack.units import Calibration


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"max_gap": 2}, "Did you mean max_gap_min or max_gap_frames"),
        ({"diameter_px": 20, "diameter_um": 13}, "Keep one"),
        ({"diameter_px": -3}, "diameter_px cannot be -3"),
        ({"diameter_px": float("nan")}, "diameter_px cannot be nan"),
        ({"diameter_px": "22,5"}, "cannot be '22,5'. Input should be a valid number"),
        ({"method": "Paper "}, "cannot be 'Paper '. Input should be 'learned', 'paper' or 'bise'"),
        ({"max_gap_frames": 4, "delay_frames": 3}, "Raise the first"),
    ],
)
def test_impossible_settings_are_named(values, words):
    with pytest.raises(StreamtrackError, match=words):
        Settings(**values)


def test_a_file_from_notepad_reads_like_a_clean_one_and_flags_win(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_bytes(b"\xef\xbb\xbfmax_gap_frames = 1\r\n\r\ndiameter_px = 30\r\n")
    assert Settings.from_toml(file, diameter_px=12) == Settings(max_gap_frames=1, diameter_px=12)


def test_a_decimal_comma_names_its_line(tmp_path):
    (tmp_path / "s.toml").write_text("max_gap_frames = 1\ndiameter_px = 22,5\n")
    with pytest.raises(StreamtrackError, match="line 2"):
        Settings.from_toml(tmp_path / "s.toml")


def test_a_movie_given_as_settings_is_not_read(tmp_path):
    (tmp_path / "movie.tif").write_bytes(bytes(2**20 + 1))
    with pytest.raises(StreamtrackError, match="over 1 MB"):
        Settings.from_toml(tmp_path / "movie.tif")


def test_plain_units_become_pixels_and_frames():
    plain = Settings(diameter_um=13, max_gap_min=60).calibrated(Calibration(0.65, None, 300)).in_pixels()
    assert (plain.diameter_px, plain.max_gap_frames, plain.delay_frames) == (20, 12, 12)
    assert Settings(delay_min=10, interval_min=5).in_pixels().max_gap_frames == 2
    assert Settings(pixel_size_um=1).calibrated(Calibration(0.65)).pixel_size_um == 1
    with pytest.raises(StreamtrackError, match="diameter_um needs pixel_size_um"):
        Settings(diameter_um=13).in_pixels()


def test_any_setting_can_be_a_flag(tmp_path):
    (tmp_path / "s.toml").write_text("diameter_px = 30\nmax_gap_frames = 1\n")
    chosen = settings_from(tmp_path / "s.toml", ["max_gap_frames = 2", "paper.precision=0.5"], "14 µm")
    assert chosen == Settings(diameter_um=14, max_gap_frames=2, paper={"precision": 0.5})
    with pytest.raises(StreamtrackError, match="no setting 'speed'"):
        settings_from(None, ["speed=3"], None)


def test_a_short_delay_shortens_the_default_gap_but_not_one_that_is_given():
    assert Settings().max_gap_frames == 6
    assert Settings(delay_frames=4).max_gap_frames == Settings().changed({"delay_frames": 4}).max_gap_frames == 4
    assert Settings(delay_frames=2).changed({"delay_frames": 10}).max_gap_frames == 6
    assert Settings(max_gap_frames=3).changed({"delay_frames": 10}).max_gap_frames == 3
