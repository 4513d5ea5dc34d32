"""The exporters that come with streamtrack could have been written outside it."""

import ast
import inspect
from pathlib import Path

import pytest
import streamtrack_exporters

import streamtrack
from streamtrack import exporting

PUBLIC = {"streamtrack": streamtrack.__all__, "streamtrack.exporting": exporting.__all__}


@pytest.mark.parametrize("file", sorted(Path(streamtrack_exporters.__file__).parent.glob("*.py")), ids=lambda f: f.name)
def test_an_exporter_uses_only_public_names(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("streamtrack") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("streamtrack"):
            assert {alias.name for alias in node.names} <= set(PUBLIC.get(node.module, ()))
        elif isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")


@pytest.mark.parametrize("name", exporting.__all__)
def test_what_is_public_is_documented(name):
    value = getattr(exporting, name)
    members = [value] if inspect.isfunction(value) or inspect.isclass(value) else []
    if inspect.isclass(value):
        members += [member for key, member in vars(value).items() if inspect.isfunction(member) and key[0] != "_"]
    assert [member for member in members if not member.__doc__] == []
