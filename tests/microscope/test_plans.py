import json

import pytest

from streamtrack import StreamtrackError
from streamtrack.microscope.plans import read_plan

TIMES = "time_plan: {interval: 300, loops: 3}\n"


def read(text, folder, encoding="utf-8"):
    (folder / "plan.yaml").write_bytes(text.encode(encoding))
    return read_plan(folder / "plan.yaml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no field, such as time_plan"),
        ("time_plan:\n  interval: 1,5\n  loops: 4", "time_plan.interval cannot be '1,5'"),
        ("time_plan: {interval: 300}", "time_plan is incomplete, and needs some of duration, loops"),
        ("time_plan: 300", "time_plan"),
        ("time_plan: {interval: 0, duration: 5}", "interval of 0"),
        ("time_plan: {interval: 1, loops: 1000000000}", "over 1,000,000 time points"),
        ("\ufefftime_plan: {interval: 1, loops: 3}\r\nChannels: [DAPI]\r\n", "no field 'Channels'"),
        ("time_plan: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("time_plan:\n  loops: 3\n  interval: 05:00", "interval 05:00 in line 3 is ambiguous"),
        ("time_plan:\n  loops: 3\n  interval: 5:00", "ambiguous"),
        ("time_plan: [{interval: 1, duration: '48:00'}]", "duration 48:00 in line 1 is ambiguous"),
        ("time_plan: {interval: P5M, loops: 3}", "counts months"),
        ("time_plan: {interval: 5 min, loops: 3}", "minutes: 5"),
        ("time_plan: {interval: -5, loops: 3}", "interval cannot be negative"),
        ("time_plan: {interval: true, loops: 3}", "interval cannot be true"),
        (TIMES + "stage_positions: [{x: 1}]\nstage_positions: [{x: 2}]", "stage_positions is repeated, in line 2 and"),
        (TIMES + "stage_positions:\n- x: 1\n  y: 1\n  x: 2\n  y: 2", "x is repeated, in line 3 and in line 5"),
        ('{"time_plan": {"interval": 1, "loops": 3, "loops": 4}}', "loops is repeated"),
        (TIMES + "stage_positions: [{x: 9,500, y: 0}]", "comma before 500"),
        (TIMES + "stage_positions: [{x: .nan, y: 0}]", "x cannot be nan"),
        (TIMES + "channels: [DAPI]\naxis_order: tp", "channels would be ignored"),
        (TIMES + "---\nchannels: [DAPI]", "single document"),
        (TIMES + "stage_positions: [{x: 1, y: 0}, {x: , y: 0}]", "position 2 has no x"),
        ("time_plan:\n  interval:\xa0300\n  loops: 3", "no-break spaces"),
        ("%YAML 1.1\n---\n" + TIMES, "old YAML"),
    ],
)
def test_a_faulty_plan_names_its_fault(text, words, tmp_path):
    with pytest.raises(StreamtrackError, match=words):
        read(text, tmp_path)


@pytest.mark.parametrize("interval", ["300", "'300'", "0300", "3e2", "00:05:00", "0:05:00", "PT5M", "{minutes: 05}"])
def test_each_spelling_of_five_minutes(interval, tmp_path):
    sequence = read(f"time_plan:\n  interval: {interval}\n  loops: 010", tmp_path)
    assert list(sequence.time_plan) == [300 * t for t in range(10)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_are_decimal_and_names_stay_as_written(encoding, tmp_path):
    names = ["010", "1.10", "1E3", "no", "true", "2027-01-02", "1:30", "é"]
    positions = "".join(f"- x: 0100\n  y: -089\n  name: {name}\n" for name in names)
    sequence = read(f"{TIMES}channels: [488, Off]\nstage_positions:\n{positions}", tmp_path, encoding)
    assert [(p.x, p.y, p.name) for p in sequence.stage_positions] == [(100, -89, name) for name in names]
    assert [channel.config for channel in sequence.channels] == ["488", "Off"]


def test_a_plan_that_useq_wrote_reads_back_even_when_indented_with_tabs(tmp_path):
    sequence = read(
        TIMES + "channels: [{config: DAPI, do_stack: true}]\nstage_positions: [{x: 1, y: 2, name: 🔬}]", tmp_path
    )
    stated = json.loads(sequence.model_dump_json())
    assert read(json.dumps(stated, indent="\t"), tmp_path) == sequence
