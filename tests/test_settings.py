import pytest

from streamtrack import Settings, StreamtrackError


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"max_gap": 2}, "Did you mean max_gap_frames"),
        ({"diameter_px": -3}, "diameter_px cannot be -3"),
        ({"diameter_px": float("nan")}, "diameter_px cannot be nan"),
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
