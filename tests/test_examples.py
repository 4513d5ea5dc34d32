import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(("name", "words"), [("react_to_divisions", "just divided"), ("link_your_own_masks", "born")])
def test_each_example_runs_and_finds_divisions(name, words, capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py")
    assert capsys.readouterr().out.count(words) >= 5
