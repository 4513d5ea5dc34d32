import pytest

from streamtrack import StreamtrackError
from streamtrack.cli.acquiring import run_acquire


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
    ],
)
def test_a_faulty_plan_names_its_fault(text, words, tmp_path):
    (plan := tmp_path / "plan.yaml").write_bytes(text.encode())
    with pytest.raises(StreamtrackError, match=words):
        run_acquire(plan, tmp_path / "none.cfg", tmp_path / "run", None, {})
