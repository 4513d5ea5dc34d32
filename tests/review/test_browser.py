"""The pages in real Chromium and Firefox, worked by mouse and keys."""

import contextlib
import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from streamtrack import Live, open_run, track
from streamtrack.ellipses import axes_from_covariance
from streamtrack.footage import Footage
from streamtrack.review.annotation_backend import annotating
from streamtrack.review.run_backend import review_of
from streamtrack.review.server import serving
from streamtrack.runs.quality import quality_of
from streamtrack.sources.axes import Choice
from streamtrack.truth.ctmc import read_ctmc
from tests.scenes import discs, division_at, save_zarr, until

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if not program:
        pytest.skip(f"there is no {request.param} on the PATH")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program)
        else:  # this channel drives an ordinary Firefox, by WebDriver BiDi
            options = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_OFFLINE}
            yield playwright.firefox.launch(executable_path=program, **options)


OPEN_PAGES = []


@contextlib.contextmanager
def served(subject):
    """The pages are closed before the server stops, since a request that is under way would fail."""
    with serving(subject) as address:
        try:
            yield address
        finally:
            while OPEN_PAGES:
                OPEN_PAGES.pop().close()


@pytest.fixture
def tab(browser):
    """Opens an address. No page may raise, open a dialog, or ask for anything outside its own address."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def opened(address, place=""):
        page = context.new_page()
        OPEN_PAGES.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address + place)
        page.wait_for_selector("body[data-frame]")
        return Tab(page)

    yield opened
    OPEN_PAGES.clear()
    context.close()
    assert not faults


class Tab:
    def __init__(self, page):
        self.page = page

    def text(self, name):
        return expect(self.page.locator(f"#{name}"))

    def go(self, frame):
        self.page.fill("#frame", str(frame))
        self.page.wait_for_selector(f"body[data-frame='{frame}']")

    def press(self, key):
        self.page.keyboard.press(key)
        self.settle()

    def press_at_once(self, *keys):
        """Faster than any picture can load."""
        send = "key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
        self.page.evaluate(f"keys => keys.forEach({send})", list(keys))
        self.settle()

    def search(self, words):
        self.page.keyboard.press("/")
        self.page.keyboard.type(words)
        self.page.keyboard.press("Enter")

    def click(self, y, x):
        self.page.mouse.click(*self.on_screen(y, x))
        self.settle()

    def drag(self, start, end):
        self.page.mouse.move(*self.on_screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(*end), steps=2)
        self.page.mouse.up()
        self.settle()

    def click_in_strip(self, frame, y, x):
        tile = self.page.locator("#strip figure", has_text=re.compile(f"^{frame}$")).locator("canvas")
        view, corner = json.loads(tile.get_attribute("data-view")), tile.bounding_box()
        scale = view["scale"] * corner["width"] / int(tile.get_attribute("width"))
        self.page.mouse.click(corner["x"] + (x - view["x"]) * scale, corner["y"] + (y - view["y"]) * scale)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("body:not([data-pending]), body[data-pending='0']")

    def on_screen(self, y, x):
        view, corner = (
            json.loads(self.page.get_attribute("#movie", "data-view")),
            self.page.locator("#movie").bounding_box(),
        )
        return corner["x"] + (x - view["x"]) * view["scale"], corner["y"] + (y - view["y"]) * view["scale"]

    def colours(self, y, x, radius=0):
        """Of the canvas's pixels around a point of the image."""
        (left, top), corner = self.on_screen(y, x), self.page.locator("#movie").bounding_box()
        area = [round(left - corner["x"] - radius), round(top - corner["y"] - radius), 2 * radius + 1, 2 * radius + 1]
        read = "area => [...document.getElementById('movie').getContext('2d').getImageData(...area).data]"
        return np.reshape(self.page.evaluate(read, area), (-1, 4))[:, :3]


@contextlib.contextmanager
def annotation_page(movie, notes, position=None):
    """Yields its address."""
    with annotating(Footage.at(movie, Choice(channel="0"), position), notes) as subject, served(subject) as address:
        yield address


def test_cells_are_drawn_divided_and_taken_up_again_after_a_restart(tab, tmp_path):
    frames = [[(50, 50, 24)] if t < 4 else [(50, 41 - t, 18), (50, 59 + t, 18)] for t in range(10)]
    pixels = np.array([discs([*cells, (100, 30 + 4 * t, 22)], (128, 128)) for t, cells in enumerate(frames)])
    movie = save_zarr(tmp_path / "m.zarr", pixels, dimension_names=list("tyx"))
    notes = tmp_path / "notes"

    with annotation_page(movie, notes) as address:
        one = tab(address)
        one.drag((38, 38), (62, 62))
        one.press("e")
        one.drag((100, 19), (100, 41))
        one.drag((107.7, 30), (111, 30))  # the handle of its side
        one.go(9)
        one.drag((100, 30), (100, 66))
        one.go(4)
        one.click(50, 50)
        one.press("s")
        one.page.reload()
        one.page.wait_for_selector("body[data-frame='4'] #tree [data-track='4']")
        one.go(6)
        one.text("count").to_contain_text("this frame does not count: 5 of 10 are complete")
    with annotation_page(movie, notes) as address:
        one = tab(address)
        for x, side in ((44, -1), (56, 1)):
            one.go(4)
            one.drag((50, x), (50, 50 + 13 * side))
            one.drag((38, 50 + 13 * side - 6), (41, 50 + 13 * side - 9))
            one.drag((62, 50 + 13 * side + 6), (59, 50 + 13 * side + 9))
            one.go(9)
            one.drag((50, 50 + 13 * side), (50, 50 + 18 * side))
        one.text("count").to_have_text("In this frame: 3 placed")
        one.text("message").to_be_hidden()
    saved = read_ctmc(notes)
    assert saved.tracks.tolist() == [[1, 0, 3, 0], [2, 0, 9, 0], [3, 4, 9, 1], [4, 4, 9, 1]]
    between = saved.cells.in_frame(6)
    np.testing.assert_allclose(between.centre_px, [(100, 54), (50, 35), (50, 65)], atol=0.6)
    np.testing.assert_allclose(axes_from_covariance(between.covariance_px2)[:2], [[22, 18, 18]] * 2, atol=1)


def test_a_cut_is_undone_and_redone_and_a_trace_in_the_strip_or_the_movie_mends_it(tab, run):
    def lives():
        tracks = open_run(run.path, "0").tracks()
        return sorted(zip(tracks.first_frame, tracks.last_frame, tracks.parent_id > 0, strict=True))

    before = lives()
    with served(review_of(run)) as address:
        one = tab(address)
        one.go(5)
        one.click(220, 70)
        one.press_at_once("c", "Delete")
        one.text("undo").to_contain_text("Deleted track 1000000")
        one.press("Control+z")
        one.press("Control+z")
        one.press("Control+Shift+Z")
        one.text("undo").to_contain_text("Cut track")
        one.text("question").to_contain_text("appear from nowhere in frame 5")
        one.press("t")
        one.click_in_strip(3, 220, 66)
        one.click_in_strip(6, 220, 72)
        one.press("Enter")
        one.text("undo").to_contain_text("Traced a cell in frames 3 to 6")
        assert lives() == before

        one.press("0")
        one.go(8)
        one.click(100, 112)
        one.press("r")
        assert not any(is_born for *_, is_born in lives())
        one.press("t")
        one.click(100, 88)
        one.click(100, 112)
        one.go(7)
        one.click(100, 100)
        one.text("undo").to_contain_text("Traced a division in frames 7 to 8")
        assert lives() == before


def test_the_controls_change_what_is_drawn_and_the_tree_is_linked(tab, run):
    with served(review_of(run)) as address:
        one = tab(address)
        until(lambda: one.colours(100, 104).min() == 255)
        one.page.fill("#white", "1450")
        until(lambda: 160 < one.colours(100, 104).min() < 180)
        one.page.select_option("#channel", "c1")
        until(lambda: one.colours(100, 104).max() == 0)
        one.page.select_option("#position", "1")
        until(lambda: one.colours(100, 104).min() == 255)
        one.page.mouse.move(*(before := one.on_screen(100, 299)))
        edge = one.on_screen(0, 0)
        one.page.mouse.wheel(0, -200)
        until(lambda: one.on_screen(0, 0)[0] < edge[0] - 50)
        np.testing.assert_allclose(one.on_screen(100, 299), before, atol=1)

        daughter = int(open_run(run.path, "1").tracks().query("parent_id > 0").track_id.iloc[0])
        one.page.click(f"#tree [data-track='{daughter}']")
        one.text("selection").to_contain_text(f"Track {daughter}, born from")
        one.text("where").to_contain_text("Frame 1")
        one.go(0)
        one.click(220, 339)
        expect(one.page.locator("#tree rect")).to_have_count(1)
        one.press("Space")
        one.text("where").to_contain_text("Frame 19")


def test_the_queue_is_worked_with_one_key_an_item(tab, run):
    with served(review_of(run)) as address:
        one = tab(address)
        one.page.set_viewport_size({"width": 1024, "height": 700})
        for _ in range(3):
            one.text("accept").to_be_enabled()
            if "after frame 5" not in one.page.inner_text("#question"):
                one.press("s")
        one.text("question").to_contain_text("after frame 5")
        expect(one.page.locator("#strip canvas")).to_have_count(7)
        for button in one.page.locator("#item button").all():
            expect(button).to_be_in_viewport(ratio=1)
        asked = one.page.inner_text("#question").split()[1]
        one.press("d")
        one.text("progress").to_contain_text("1 done")
        one.press("z")
        one.text("question").to_contain_text("after frame 5")
        one.text("selection").to_contain_text(f"Track {asked}")
        one.text("accept").to_be_enabled()
        one.press("1")
        one.text("progress").to_contain_text("1 done")
        questions = []
        while not one.page.inner_text("#progress").endswith(" 0 left"):
            one.text("accept").to_be_enabled()
            questions.append(one.page.inner_text("#question"))
            one.press("a")
        assert sum("divide at frame 8" in question for question in questions) == 1
        one.text("question").to_contain_text("No question is left")
    assert open_run(run.path, "0").table().query("y_px < 70").groupby("track_id").size().tolist() == [20]


def test_each_correction_by_mouse_in_two_tabs(tab, run):
    with served(review_of(run)) as address:
        one, two = tab(address), tab(address)
        one.click(60, 300)
        one.press("j")
        one.click(220, 60)
        one.text("message").to_contain_text("must end before")
        one.press("j")
        one.go(12)
        two.go(9)
        two.click(100, 113)
        two.press("r")
        one.click(60, 300)
        two.press("p")
        two.go(3)
        two.click(220, 66)
        one.press("n")
        one.click(200, 200)
        for each in (one, two):
            each.text("undo").to_contain_text("Added a cell in frame 12")
    said = open_run(run.path, "0").corrections().history().edit.str.split().str[0]
    assert said.tolist() == ["Removed", "Joined", "Made", "Added"]


def test_it_follows_a_live_run_and_shows_users_text_as_text(tab, tmp_path):
    hostile, frames = "<img src=x onerror=alert(1)>&amp;", map(discs, division_at(8))
    with Live(tmp_path / "a&lt;'b", detector=lambda image: image, channel=hostile) as live:
        for position in (hostile, "z"):
            live.push({hostile: discs(division_at(8)[0])}, position)
        until(lambda: (live.job.run / "run.json").exists() and len(open_run(live.job.run).positions()) == 2)
        with served(review_of(open_run(live.job.run))) as address:
            one = tab(address)
            one.page.press("#tails", "ControlOrMeta+a")
            one.page.keyboard.type("0")
            for labels in list(frames)[1:12]:
                live.push({hostile: labels}, hostile)
            one.text("where").to_have_text("Frame 11 (0–11) · provisional")
            assert np.ptp(one.colours(220, 82, 25), axis=1).max() == 0
            one.go(5)
            assert np.ptp(one.colours(220, 70, 25), axis=1).max() > 100
            expect(one.page.locator("#tree .provisional")).to_have_count(4)
            assert one.page.locator("h1, #position option").all_text_contents() == ["a&lt;'b", hostile, "z"]
            assert one.page.locator("img").count() == 0


def test_a_key_acts_on_the_frame_and_track_that_are_to_come_and_a_failed_save_shows(tab, tracked, tmp_path):
    with annotation_page(tracked / "images.zarr", tmp_path / "notes", position="0") as address:
        one = tab(address)
        one.drag((90, 90), (110, 110))
        one.press_at_once("ArrowRight", "k")
        one.text("undo").to_contain_text("Placed track 1 in frame 1")
        one.text("saved").to_have_text("Saved")
        one.press_at_once("ArrowRight", "s", "ArrowRight", "k")  # K is meant for the daughter that S will select
        one.text("undo").to_contain_text("Placed track 3 in frame 3")
        OPEN_PAGES.clear()  # this page outlives its server
    one.press("x")
    one.text("saved").to_have_text("The last edit was not saved")


def test_a_search_and_a_shared_address_lead_to_a_place(tab, run):
    walker = open_run(run.path, "1").table().query("frame == 12 and y_px > 200").iloc[0]
    with served(review_of(run)) as address:
        one = tab(address)
        one.press("v")
        grades = [quality_of(position).grade for position in run.positions().values()]
        expect(one.page.locator("#overview-rows td:nth-child(2)")).to_have_text(grades)
        one.page.click("#overview-rows tr:nth-child(2)")
        until(lambda: "position=1" in one.page.evaluate("location.hash"))
        one.page.focus("#channel")
        one.search(f"frame 12, x {walker.x_px:.0f}, y {walker.y_px:.0f}")
        one.text("selection").to_contain_text(f"Track {walker.track_id}")
        one.page.mouse.move(*one.on_screen(210, 300))
        one.text("pointer").to_have_text("x 300, y 210")
        until(lambda: "track=" in one.page.evaluate("location.hash"))
        two = tab(address, one.page.evaluate("location.hash"))
        two.text("where").to_contain_text("Frame 12")
        two.text("selection").to_contain_text(f"Track {walker.track_id}")
        np.testing.assert_allclose(two.on_screen(210, 300), one.on_screen(210, 300), atol=1)
        two.search("4321")
        two.text("message").to_contain_text("no track 4321")


def test_outlines_divisions_and_deaths_are_corrected_by_key(tab, run):
    with served(review_of(run)) as address:
        one = tab(address)
        one.click(100, 100)
        one.press_at_once(*["ArrowRight"] * 6, "m")
        one.text("undo").to_contain_text("to frame 6")
        one.go(2)
        one.click(60, 300)
        one.press("x")
        one.go(3)
        one.click(60, 305)
        one.text("undo").to_contain_text("in frames 2 to 3")
        one.press("z")
        one.click(60, 300)
        one.press("k")
        one.go(15)
        one.press("n")
        one.click(250, 350)
        one.text("undo").to_have_text("Z Undo: Added a cell in frame 15")
    tracks = open_run(run.path, "0").tracks()
    assert tracks.query("parent_id > 0").first_frame.tolist() == [6, 6]
    assert tracks.query("end_reason == 'died'").last_frame.tolist() == [3]


def test_a_volume_is_shown_plane_by_plane(tab, tmp_path):
    labels = np.zeros((12, 8, 64, 64), np.uint16)
    labels[:, 0:3, 10:20, 10:20] = 1
    labels[:6, 5:8, 40:50, 40:50] = 2
    masks = save_zarr(tmp_path / "volume.zarr", labels, dimension_names=list("tzyx"))
    with served(review_of(track(None, tmp_path / "run", labels=masks))) as address:
        one = tab(address)
        until(lambda: one.colours(15, 17).min() > 100 and one.colours(45, 47).min() > 100)
        one.press("]")
        one.text("plane-number").to_have_text("0")
        until(lambda: one.colours(15, 17).min() > 100 and one.colours(45, 47, 60).max() == 0)
        one.page.click("#items li")
        one.text("plane-number").to_have_text("6")
