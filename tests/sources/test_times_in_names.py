"""Dates and times of day that one name leaves open are read from all the names together."""

import os
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from streamtrack import StreamtrackError, track
from streamtrack.sources.folder.series import arrange
from streamtrack.sources.polling import Following
from tests.scenes import discs, division_at, save_tiffs
from tests.sources.reading import read_all

NEW_YEAR = datetime(2024, 12, 31, 23, 30)
SECOND_OF_JANUARY = datetime(2024, 1, 2, 23, 30)
WITH_A_PAUSE = [0, 15, 30, 45, 165, 180]


def named(form, start, minutes):
    return [
        f"{start + timedelta(minutes=minute):{form}}.tif".replace("#", f"{k:03d}") for k, minute in enumerate(minutes)
    ]


def read(names, written_min=None):
    """The files in order and their minutes. By default all files have one time, as after a copy."""
    written_s = {name: 1.7e9 + 60 * minute for name, minute in zip(names, written_min or [], strict=False)}
    positions, warnings = arrange(Path("frames"), names, True, lambda name: written_s.get(name, 1.8e9))
    assert warnings == []
    (series,) = positions.values()
    assert list(series.files) == list(range(len(names)))
    return [min(files.values()) for files in series.files.values()], [time / 60 for time in series.times_s.values()]


@pytest.mark.parametrize("start", [NEW_YEAR, SECOND_OF_JANUARY, datetime(2023, 3, 4, 10, 15)])
@pytest.mark.parametrize(
    "form",
    [
        "%d-%m-%Y_%H-%M-%S",
        "%m-%d-%Y_%H-%M-%S",
        "exp2 %d.%m.%Y %H.%M",
        "%d_%m_%Y_%H_%M_%S_gfp",
        "%d%m%Y_%H%M%S",
        "%y%m%d_%H%M%S",
        "%d-%m-%y_%H-%M-%S",
        "%y-%m-%d %Hh%M",
        "%d%b%Y_%H-%M-%S",
        "%m-%d-%Y %I-%M-%S %p",
        "%Y-%m-%d at %I.%M.%S %p",
        "%H-%M-%S_%d-%m-%Y",
        "%Y-%m-%d_gfp_%H-%M-%S",
        "img_%H-%M-%S",
        "img_%H_%M_%S",
        "img_%H%M%S",
        "B2_%H.%M.%S.250",
        "img_#_%H-%M-%S",
    ],
)
def test_each_way_of_writing_a_time_gives_the_timestamps(form, start):
    names = named(form, start, WITH_A_PAUSE)
    assert read(names) == (names, WITH_A_PAUSE)


@pytest.mark.parametrize("form", ["a_%H%M%S", "a_%H%M", "a_%H-%M", "a_%Hh%Mm%Ss"])
def test_numbers_that_pass_midnight_in_step_are_times(form):
    names = named(form, NEW_YEAR, [0, 15, 30, 45])
    assert read(names) == (names, [0, 15, 30, 45])


@pytest.mark.parametrize("form", ["a_%H%M%S", "a_%H%M"])
def test_a_pause_over_midnight_keeps_the_files_in_order(form):
    names = named(form, datetime(2024, 12, 31, 22, 30), WITH_A_PAUSE)
    assert read(names) == (names, WITH_A_PAUSE)


@pytest.mark.parametrize(
    ("unit", "per_minute"),
    [("sec", 60), ("seconds", 60), ("mins", 1), (" min", 1), (" Minutes", 1), ("hr", 1 / 60), ("hours", 1 / 60)],
)
def test_a_unit_may_be_written_out(unit, per_minute):
    names = [f"img_{minute * per_minute:g}{unit}.tif" for minute in WITH_A_PAUSE]
    assert read(names) == (names, WITH_A_PAUSE)


@pytest.mark.parametrize(
    "form",
    [
        "t{:03d} min",
        "plate {} day 2",
        "{} sections",
        "48hr_slice{}",
        "48hr_p{:03d}",
        "48h_slice{}",
        "t30min_z{}",
        "p_{:04d}",
        "2d_P-{}",
    ],
)
def test_a_counter_stays_one_beside_the_word_for_a_unit(form):
    names = [f"{form.format(k)}.tif" for k in range(5)]
    assert read(names) == (names, [])


@pytest.mark.parametrize("step", [1, 50, 500, 10_000])
def test_counters_of_six_digits_stay_counters(step):
    names = [f"step{10_000 + step * k:06d}.tif" for k in range(-1, 22)]
    assert read(names) == (names, [])


def test_clocks_that_drift_hours_beyond_a_day_and_daily_pictures():
    drifting = ["a_23-30-01.tif", "a_23-45-02.tif", "a_00-00-03.tif"]
    assert read(drifting)[0] == drifting
    assert read(["23-00-00.tif", "24-00-00.tif", "100-00-00.tif"])[1] == [23 * 60, 24 * 60, 6000]
    daily = named("%d-%m-%Y", datetime(2024, 2, 1), [0, 1440, 2880])
    assert read(daily) == (daily, [0, 1440, 2880])


@pytest.mark.parametrize(
    ("form", "minutes", "words"),
    [
        ("img_%H-%M-%S", list(range(0, 1440, 120)), "times of day without a date.*which came first"),
        ("img_%H-%M-%S", [0, 30, 720, 750], "times of day without a date.*which came first"),
        ("img_%H-%M-%S", list(range(0, 4000, 130)), "times of day without a date.*which came first"),
        ("%d-%m-%Y_%H-%M-%S", [0, 15, 33 * 1440], "which number is the day and which the month"),
    ],
)
def test_what_the_names_leave_open_is_settled_by_the_files_times_or_refused(form, minutes, words):
    names = named(form, SECOND_OF_JANUARY, minutes)
    assert read(names, written_min=[minute + 7 * 60 + minute % 7 for minute in minutes]) == (names, minutes)
    with pytest.raises(StreamtrackError, match=words):
        read(names)


def test_a_counter_or_the_order_of_writing_carries_times_of_day_over_several_days():
    minutes = list(range(0, 4000, 130))
    counted = named("t#_%H-%M-%S", NEW_YEAR, minutes)
    assert read(counted) == (counted, minutes)
    names = named("%H-%M-%S", NEW_YEAR, minutes)
    assert read(names, written_min=[k / 1000 for k in range(len(names))]) == (names, minutes)


@pytest.mark.parametrize(
    "form",
    ["01-02-{:02d}", "s1_{:02d}_00", "31-12-2024_{:04d}", "t{:04d}", "{:06d}", "10-30-00.{:04d}", "488_{:02d}_01"],
)
@pytest.mark.parametrize("count", [20, 99, 2400])
def test_counters_that_look_like_times_stay_counters(form, count):
    names = [f"{form.format(k)}.tif" for k in range(count)]
    assert read(names) == (names, [])


def test_two_series_are_not_joined_by_taking_their_numbers_for_a_time():
    with pytest.raises(StreamtrackError, match="more than one series"):
        read([f"01-{series:02d}-{frame:02d}.tif" for series in (1, 2) for frame in range(1, 20)])


@pytest.mark.parametrize("following", [None, Following(0.2, 0.002, 0.01)])
def test_a_folder_is_read_with_its_files_own_times(following, tmp_path):
    minutes = list(range(0, 1440, 240))
    names = named("img_%H-%M-%S", NEW_YEAR, minutes)
    save_tiffs(tmp_path, [np.full((16, 24), k + 1, np.uint8) for k in range(6)], names)
    for name, minute in zip(names, minutes, strict=True):
        os.utime(tmp_path / name, (1.7e9 + 60 * minute,) * 2)
    frames = read_all(tmp_path, following=following)["0"].values()
    assert [(frame.image[0, 0], frame.time_s / 60) for frame in frames] == list(enumerate(minutes, 1))


def test_images_and_labels_are_paired_and_resumed_across_midnight(tmp_path):
    movie = [discs(cells) for cells in division_at(3, length=6)]
    names = named("%d-%m-%Y_%H-%M-%S", NEW_YEAR, WITH_A_PAUSE)
    for length in (2, 6):
        images = save_tiffs(tmp_path / "images", movie[:length], names)
        labels = save_tiffs(tmp_path / "masks", movie[:length], [f"mask_{name}" for name in names])
        run = track(images, tmp_path / "run", labels=labels)
    assert (run.frames().time_s / 60).tolist() == WITH_A_PAUSE


def test_images_and_labels_with_units_in_words_are_paired_in_folders_that_are_named_by_age(tmp_path):
    movie = [discs(cells) for cells in division_at(3, length=6)]
    for kind in ("images", "masks"):
        (tmp_path / kind).mkdir()
        for age in ("24hr", "48hr"):
            save_tiffs(tmp_path / kind / age, movie, [f"{60 * minute}sec.tif" for minute in WITH_A_PAUSE])
    frames = track(tmp_path / "images", tmp_path / "run", labels=tmp_path / "masks").frames()
    assert frames.position.unique().tolist() == ["24hr", "48hr"]
    assert (frames.time_s / 60).tolist() == WITH_A_PAUSE * 2


@pytest.mark.parametrize("form", ["{}hr", "img_t{}h", "a_{} hours"])
def test_p_stands_for_the_decimal_point_of_a_duration(form):
    names = [f"{form.format(hours)}.tif" for hours in ("0", "0p25", "0p5", "0p75", "1", "3p5")]
    assert read(names) == (names, [0, 15, 30, 45, 60, 210])


def test_a_shared_duration_leaves_the_slices_of_two_channels_as_frames():
    names = [f"48h_slice{k}_{channel}.tif" for k in range(3) for channel in ("dapi", "gfp")]
    (series,) = arrange(Path("frames"), names, True)[0].values()
    assert (series.length, series.channels(), series.planes()) == (3, ["dapi", "gfp"], [""])


@pytest.mark.parametrize("count", [3, 4, 5, 6])
def test_six_digits_are_times_before_they_pass_an_hour(count):
    minutes = [0, 2, 4, 12, 90, 92][:count]
    names = named("%H%M%S", datetime(2024, 3, 1, 9, 45), minutes)
    assert read(names) == (names, minutes)


def test_six_digits_from_zero_are_times_if_the_files_were_written_then():
    names = ["000000.tif", "000500.tif", "001000.tif"]
    assert read(names) == (names, [])
    assert read(names, written_min=[0, 5.1, 10]) == (names, [0, 5, 10])
