from pathlib import Path

import pytest

from streamtrack.sources.folder.series import arrange


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("channel", ["cfp", "h2b"])
def test_a_channel_with_one_file_so_far_joins_its_frame(channel, finished):
    files = [*(f"t{t}_dapi.tif" for t in range(4)), f"t3_{channel}.tif"]
    series = arrange(Path("in"), files, finished)[0][""]
    assert {frame: len(planes) for frame, planes in series.files.items()} == {0: 1, 1: 1, 2: 1, 3: 2}
