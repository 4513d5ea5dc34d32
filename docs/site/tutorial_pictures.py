"""Follows the tutorial in a temporary folder, and saves its pictures in docs/tutorial/.

It runs the tutorial's own commands and prints their output, so that you can check the text against it. It needs the
`test` extra, and `chromium` on the PATH.
"""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

DOCS = Path(__file__).resolve().parents[1]
PICTURES = ("preview.png", "review.png", "trees.png", "cycles.png")
MAX_WIDTH_PX = 1200


def main() -> None:
    """Run every block of the tutorial, except the installation, and keep the pictures."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", (DOCS / "tutorial.md").read_text("utf-8"), re.M | re.S)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for language, text in blocks:
            if language == "python":
                subprocess.run([sys.executable, "-c", text], check=True)
                continue
            for line in text.splitlines():
                if line.startswith("streamtrack review"):
                    answer_first_question(shlex.split(line))
                elif line.startswith("streamtrack"):
                    subprocess.run(shlex.split(line), check=True)
        for name in PICTURES:
            save_small(Path(name), DOCS / "tutorial" / name)


def answer_first_question(command: list[str]) -> None:
    """Take a picture of the review page, and then press D as the tutorial says. That fails if it is no answer."""
    server = subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE, text=True)
    try:
        address = re.search(r"http://\S+", server.stdout.readline())[0]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": MAX_WIDTH_PX, "height": 760})
            page.goto(address)
            page.locator("#items li").first.click()
            page.wait_for_load_state("networkidle")
            page.wait_for_timeout(2000)  # The page draws its pictures after they have loaded.
            page.screenshot(path="review.png")
            page.keyboard.press("d")
            expect(page.locator("#undo")).to_contain_text("died")
    finally:
        server.terminate()
        server.wait()


def save_small(source: Path, target: Path) -> None:
    """Save a picture with a palette, and no wider than a page."""
    picture = Image.open(source).convert("RGB")
    picture.thumbnail((MAX_WIDTH_PX, picture.height), Image.Resampling.LANCZOS)
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(target, optimize=True)


if __name__ == "__main__":
    main()
