import io

import pytest
from rich.console import Console

from streamtrack.cli.progress.live_view import LiveView
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.progress import HISTORY_POINTS, CellCounts, Progress
from streamtrack.pipeline.session import Session
from tests.scenes import discs, division_at, save_tiffs


def screen(progress, width, height, title="movie"):
    console = Console(file=io.StringIO(), width=width, height=height, force_terminal=True, color_system=None)
    console.print(LiveView(progress, title))
    return console.file.getvalue()


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60), (60, 16), (30, 8)])
def test_the_view_fits_the_terminal_at_every_frame(width, height, tmp_path):
    labels = save_tiffs(tmp_path / "labels", map(discs, division_at(8)))
    with Session(Job(None, tmp_path / "run", labels)) as session:
        screens = [screen(session.progress, width, height)]
        session.run(lambda _: screens.append(screen(session.progress, width, height)))
    assert max(len(text.splitlines()) for text in screens) < height
    assert max(len(line) for text in screens for line in text.splitlines()) <= width
    if width >= 80:
        for words in ("17 of 20 frames", "11 committed", "3 waiting", "lag", "link", "CPU", "3 cells", "1 → 3+4"):
            assert words in screens[17]
        assert "Grade: good" in screens[10]
        assert sum("\u2801" <= character <= "\u28ff" for character in screens[17]) > 5


def test_names_and_warnings_stay_text():
    progress = Progress("CPU", warnings=(("0", "bad [/bold] \x1b[2J file"),))
    text = screen(progress, 80, 24, title="[red]x\x1b[2J")
    assert "[red]x" in text
    assert "bad [/bold]" in text
    assert "\x1b" not in text


def test_the_chart_spans_a_long_run_in_bounded_memory():
    history = CellCounts()
    for frame in range(20_000):
        history = history.after(frame, frame)
    assert len(history.counts) <= HISTORY_POINTS
    assert history.counts == tuple(range(0, 20_000, history.stride))
