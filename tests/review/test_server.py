import contextlib
import http.client
import json
import shutil
import threading
from urllib.parse import urlencode, urlsplit

import cv2
import numpy as np
import psutil
import pytest

from streamtrack import StreamtrackError, open_run, track
from streamtrack.review.run_backend import review_of
from streamtrack.review.server import serving

JSON = {"Content-Type": "application/json"}
WHOLE = {"left": 0, "top": 0, "right": 1, "bottom": 1, "width": 4000, "height": 4000, "black": 100, "white": 1000}


@pytest.fixture
def address(run):
    with serving(review_of(run)) as address:
        yield urlsplit(address)


def ask(address, path, body=None, headers=JSON, **query):
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    target = (path if path.startswith("/") else address.path + path) + f"?{urlencode(query)}" * bool(query)
    body = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", target, body, headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.headers.get("Content-Type", "") else content


def edit(address, body, seen=0, **options):
    return ask(address, "edit", body, position="0", number=seen, **options)


def test_it_listens_on_loopback_only_and_stops(run):
    def listening(port):
        sockets = psutil.Process().net_connections()
        return [
            connection.laddr.ip
            for connection in sockets
            if connection.status == "LISTEN" and connection.laddr.port == port
        ]

    with serving(review_of(run)) as address:
        port = urlsplit(address).port
        assert listening(port) == ["127.0.0.1"]
        with pytest.raises(StreamtrackError, match="--port"), serving(review_of(run), port):
            pass
    assert listening(port) == []


def test_it_stops_cleanly_while_answers_are_still_going_out(run):
    subject = review_of(run)
    threads_before = set(threading.enumerate())
    for _ in range(150):
        with contextlib.ExitStack() as connections, serving(subject) as address:
            address = urlsplit(address)
            for _ in range(4):
                connection = http.client.HTTPConnection(address.netloc, timeout=30)
                connections.callback(connection.close)
                connection.request("GET", "/")
            assert connection.getresponse().status == 403
    assert not [thread for thread in set(threading.enumerate()) - threads_before if thread.name == "server"]


@pytest.mark.parametrize("path", ["/", "/positions", "/static/page.css", "/wrong/positions", "/%C3%B1/", "//"])
def test_nothing_is_served_without_the_token(address, path):
    assert ask(address, path)[0] == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "127.0.0.1.example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://["},
    ],
)
def test_another_host_or_origin_is_refused(address, run, headers):
    assert edit(address, {"do": "delete", "track": 1}, headers=JSON | headers)[0] == 403
    assert ask(address, "positions", headers=headers)[0] == 403
    assert not list(run.path.glob("corrections*"))
    assert edit(address, {"do": "delete", "track": 1}, headers=JSON | {"Origin": f"http://{address.netloc}"})[0] == 200


def test_no_path_or_name_leads_to_another_file(address, run):
    for path in ("static/../server.py", "static/..%2Fserver.py", "static/%2E%2E/backend.py", "run.json", "../run.json"):
        assert ask(address, path)[0] == 404
    assert ask(address, "state", position=f"../{run.path.name}")[0] == 404
    assert ask(address, "picture", position="0", channel=str(run.path / "run.json"), frame=0, **WHOLE)[0] == 204


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "Invalid JSON"),
        (b"\xff\xfe", 400, "Invalid JSON"),
        ([], 400, "object"),
        ({"do": "undo"}, 400, "does not match"),
        ({"do": "cut", "track": 1}, 400, "frame: Field required"),
        ({"do": "cut", "track": True, "frame": 3}, 400, "track"),
        ({"do": "cut", "track": 10**30, "frame": 3}, 400, "track"),
        ({"do": "delete", "track": 1, "frames": 3}, 400, "frames"),
        ({"do": "add", "frame": 1, "y_px": float("nan"), "x_px": 2}, 400, "finite"),
        ({"do": "add", "frame": 1, "y_px": 1e300, "x_px": 2}, 422, "outside"),
        ({"do": "delete", "track": 77}, 422, "no committed track 77"),
        (b" " * 20_000, 413, "limit"),
    ],
    ids=range(12),
)
def test_a_malformed_edit_gets_its_cause_and_changes_nothing(address, run, body, status, words):
    answer = edit(address, body)
    assert answer[0] == status and words in answer[1]["error"]
    assert not list(run.path.glob("corrections*"))


def test_a_form_or_a_malformed_query_is_refused(address):
    assert edit(address, {"do": "delete", "track": 1}, headers={"Content-Type": "text/plain"})[0] == 415
    assert ask(address, "cells", position="0", start=0, count=10**6)[0] == 400
    assert ask(address, "picture", position="0", channel="c0", frame=0, **WHOLE | {"width": 10**6})[0] == 400
    assert ask(address, "fixes", position="0", kind="link", number=77, frame=2**31 - 2) == (200, [])


def test_an_edit_or_undo_from_a_tab_that_is_behind_spoils_no_other(address, run):
    assert edit(address, {"do": "cut", "track": 1, "frame": 3})[0] == 200
    assert edit(address, {"do": "delete", "track": 1})[0] == 409
    assert edit(address, {"do": "cut", "track": 3, "frame": 3})[0] == 200
    assert ask(address, "undo", {}, position="0", number=1)[0] == 409
    assert open_run(run.path, "0").corrections().history().stands.tolist() == [True, True]


def test_a_picture_is_the_asked_part_of_the_source_and_a_preview_if_that_is_gone(address, run):
    window = WHOLE | {"left": 0.25, "right": 0.5, "bottom": 0.5}
    bright, dark = (
        cv2.imdecode(np.frombuffer(ask(address, "picture", position="0", channel=c, frame=2, **window)[1], "u1"), -1)
        for c in ("c0", "c1")
    )
    assert (bright.shape, bright[100, 10], bright[100, 12], dark[100, 10]) == ((150, 100), 255, 0, 0)
    (run.path / "run.json").write_text((run.path / "run.json").read_text().replace("images.zarr", "gone.zarr"))
    with serving(review_of(run)) as other:
        assert ask(urlsplit(other), "state", position="1")[1]["channels"] == ["preview"]
        assert ask(urlsplit(other), "picture", position="1", channel="preview", frame=2, **WHOLE)[0] == 200


def test_a_run_that_is_replaced_gets_no_edit_that_was_meant_for_the_old_one(address, run, tracked):
    held = open_run(run.path, "0")
    (fix := held.corrections()).cut(1, 3)
    assert ask(address, "queue", position="0")[0] == 200
    shutil.rmtree(run.path)
    track(None, run.path, labels=tracked / "labels.zarr")
    assert edit(address, {"do": "delete", "track": 1}, seen=1)[0] == ask(address, "queue", position="0")[0] == 409
    with pytest.raises(StreamtrackError, match="replaced"):
        fix.delete(1)
    assert held.tracks().track_id.max() < 100 and not list(run.path.glob("corrections*"))
    with serving(review_of(run)) as other:
        (masks,) = ask(urlsplit(other), "state", position="0")[1]["channels"]
        assert ask(urlsplit(other), "levels", position="0", channel=masks, frame=0)[1][::3] == [0, 5]
