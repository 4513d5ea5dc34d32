import os
import stat
import subprocess
import sys

import pytest

from streamtrack import StreamtrackError
from streamtrack.atomic import new_output, replace_file

SLOW_WRITER = """
import sys
from pathlib import Path
from streamtrack.atomic import new_output

with new_output(Path(sys.argv[1])) as draft:
    draft.write_text("slow")
    print("begun", flush=True)
    input()
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def begin_writing(path):
    command = [sys.executable, "-c", SLOW_WRITER, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "begun\n"
    return process


def test_what_a_killed_writer_left_is_removed_and_a_running_writer_is_left_alone(tmp_path):
    running = begin_writing(tmp_path / "running")
    killed = begin_writing(tmp_path / "killed")
    killed.kill()
    killed.communicate()
    assert [name.split(".")[0] for name in names_in(tmp_path)] == ["killed", "running"]

    with new_output(tmp_path / "next") as draft:
        draft.write_text("next")
    running.communicate("\n")
    assert names_in(tmp_path) == ["next", "running"]
    assert (tmp_path / "running").read_text() == "slow"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no FIFOs")
@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_pipe_is_not_replaced(name, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(StreamtrackError, match="a pipe or a device"), new_output(tmp_path / name) as draft:
        draft.write_text("new")
    assert (tmp_path / name).is_fifo()


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(StreamtrackError, match="already exists"), new_output(tmp_path / "out") as draft:
        draft.write_text("new")
        (tmp_path / "out").write_text("mine")
    assert names_in(tmp_path) == ["out"]
    assert (tmp_path / "out").read_text() == "mine"


def test_an_empty_folder_gives_way_to_a_folder_but_not_to_a_file(tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(StreamtrackError, match="is a folder"), new_output(tmp_path / "out") as draft:
        draft.write_text("new")
    with new_output(tmp_path / "out") as draft:
        draft.mkdir()
        (draft / "a").write_text("new")
    assert names_in(tmp_path / "out") == ["a"]


def test_an_output_is_made_in_a_folder_with_the_usual_rights(tmp_path):
    """On Windows a file inherits the rights of the folder that it was made in, and keeps them when it is moved."""
    (tmp_path / "usual").mkdir()
    usual = stat.S_IMODE((tmp_path / "usual").stat().st_mode)
    with new_output(tmp_path / "new" / ("long" * 60)) as draft:
        draft.write_text("new")
        assert {stat.S_IMODE(folder.stat().st_mode) for folder in draft.parents[:3]} == {usual}


def test_a_replacement_that_fails_leaves_no_draft(tmp_path):
    replace_file(tmp_path / "file", b"old")
    replace_file(tmp_path / "file", b"new")
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        replace_file(tmp_path / "folder", b"new")
    assert names_in(tmp_path) == ["file", "folder"]
    assert (tmp_path / "file").read_bytes() == b"new"
