"""An export that runs out of space fails and leaves nothing. A limit on file size stands in for the full disk."""

from importlib.metadata import entry_points

import pytest

from streamtrack import StreamtrackError, export
from streamtrack.runs.export import GROUP

resource = pytest.importorskip("resource", reason="Windows has no limit on file size")


@pytest.mark.parametrize("format_name", sorted(entry_points(group=GROUP).names))
def test_an_export_that_does_not_fit_fails_and_leaves_nothing(format_name, plate, tmp_path):
    export(plate, format_name, tmp_path / "whole" / "out")
    largest = max(file.stat().st_size for file in (tmp_path / "whole").rglob("*") if file.is_file())
    usual, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest * 9 // 10, ceiling))
    try:
        with pytest.raises((OSError, StreamtrackError), match=r"too large|space left"):
            export(plate, format_name, tmp_path / "cut" / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (usual, ceiling))
    assert list((tmp_path / "cut").iterdir()) == []
