"""What a newcomer meets first: the version, the help, shell completion, and `dir` and `help` in Python."""

import os
import pydoc
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import streamtrack
from streamtrack.cli.app import app
from tests.scenes import COMMAND

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(app).commands


def test_the_version_is_that_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"streamtrack {version}\n")
    assert streamtrack.__version__ == version


@pytest.mark.parametrize(
    ("typed", "offered"), [("streamtrack tr", ["track", "train"]), ("streamtrack track --fol", ["--follow"])]
)
def test_the_shell_completes_commands_and_options(typed, offered):
    request = {"_STREAMTRACK_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    done = subprocess.run(COMMAND, env=os.environ | request, capture_output=True, text=True, check=True)
    assert done.stdout.split() == offered


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["track", "--help"]])
def test_help_imports_no_slow_library(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "rich"}


def test_the_list_of_commands_cuts_no_summary_short():
    listing = CliRunner().invoke(app, ["--help"], terminal_width=80).stdout.partition("Commands:")[2]
    assert [line.split()[0] for line in listing.strip().splitlines()] == list(COMMANDS)
    assert "..." not in listing


def test_every_command_has_a_file_of_its_name_and_every_option_a_sentence_of_help():
    assert {file.stem for file in ROOT.glob("streamtrack/cli/commands/[a-z]*.py")} == set(COMMANDS)
    for command in COMMANDS.values():
        for parameter in command.params:
            assert parameter.help.partition("  [default")[0].endswith("."), parameter.name


def test_dir_and_help_show_the_public_names():
    assert {name for name in dir(streamtrack) if not name.startswith("_")} == {*streamtrack.__all__, "plots"}
    page = pydoc.render_doc(streamtrack, renderer=pydoc.plaintext)
    for name in streamtrack.__all__:
        assert f"class {name}" in page or f"    {name}(" in page
