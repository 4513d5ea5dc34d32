import runpy
from pathlib import Path

import pytest

WORDS = {
    "closed_loop": ("revisiting", 1),
    "link_your_own_masks": ("born", 5),
    "push_from_a_camera": ("divided at", 5),
    "pycromanager_hook": ("confirmed", 3),
    "react_to_divisions": ("just divided", 5),
}


@pytest.mark.parametrize("file", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda f: f.stem)
def test_each_example_runs_and_finds_divisions(file, capsys):
    runpy.run_path(file, run_name="__main__")
    words, fewest = WORDS[file.stem]
    assert capsys.readouterr().out.count(words) >= fewest
