from streamtrack import Live
from tests.scenes import discs, division_at

MOVIE = [discs(cells) for cells in division_at(4, length=6)]


def as_labels(image):
    return image


def test_a_fault_at_the_microscope_reaches_the_view_the_events_and_its_frame(tmp_path):
    events = []
    with Live(tmp_path / "run", events.append, detector=as_labels) as live:
        live.report_fault("The snap failed.", index=0)
        live.push(MOVIE[1], index=1)
        live.push(MOVIE[2], faults="The stage did not move.")
        live.push(MOVIE[3])
        live.push(MOVIE[4], faults=["The stage did not move.", "Autofocus failed."])
        live.report_fault("The snap failed.")
        live.report_fault("The stage did not move.", position="B2", index=3)
    frames = live.wait().frames()
    assert frames["fault"].tolist() == [
        "Frame 0: The snap failed.",
        "",
        "Frame 2: The stage did not move.",
        "",
        "Frame 4: The stage did not move. Frame 4: Autofocus failed.",
        "Frame 5: The snap failed.",
    ]
    assert frames["missing"].tolist() == [True, False, False, False, False, True]
    assert [event.frame for event in events if event.reason == "acquisition"] == [0, 2, 4, 4, 5]
    shown = [message for _, message in live.session.progress.warnings]
    assert "Frame 2: The stage did not move." in shown
    assert "Position B2 got no image. Frame 3: The stage did not move." in shown
