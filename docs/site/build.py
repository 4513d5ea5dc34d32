"""Builds the manual as a site in build/site. A broken link fails the build.

The pages link to each other as they lie in the repository, so that they can be read there too. This script gathers
them in build/pages, with the README as the home page, and adds the commands' help. Zensical does the rest, as
mkdocs.yml says.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ROOT / "build" / "pages"
LINK_OUT_OF_DOCS = re.compile(r"]\(\.\./([^)#]+)")


def main() -> None:
    """Gather the pages, and build the site."""
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("site"))
    shutil.copy(ROOT / "README.md", PAGES / "index.md")
    shutil.copy(ROOT / "CHANGELOG.md", PAGES)
    for page in list(PAGES.glob("*.md")):
        move_links(page)
    help_options = ["--name", "streamtrack", "--title", "Commands", "--output", str(PAGES / "commands.md")]
    run_module("typer", "--app", "app", "streamtrack.cli.app", "utils", "docs", *help_options)
    run_module("zensical", "build", "--strict", "--clean")


def move_links(page: Path) -> None:
    """Adapt the links into and out of docs/, which is the site's top folder. Source files that they name are copied."""
    text = page.read_text("utf-8").replace("](../README.md", "](index.md")
    for path in LINK_OUT_OF_DOCS.findall(text):
        if not (PAGES / path).exists():
            (PAGES / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, PAGES / path)
    page.write_text(text.replace("](../", "](").replace("](docs/", "]("), "utf-8")


def run_module(*arguments: str) -> None:
    """Run `python -m` in the repository's top folder, and raise an error if it fails."""
    subprocess.run([sys.executable, "-X", "utf8", "-m", *arguments], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
