"""Stores behind servers that the tests start on this computer."""

import json
import logging
import threading
import traceback
from pathlib import Path

import boto3
import distributed
import flask
import numpy as np
import pytest
import zarr
from moto.server import ThreadedMotoServer
from typer.testing import CliRunner
from werkzeug.serving import make_server

from streamtrack import StreamtrackError, track
from streamtrack.cli import page_server
from streamtrack.cli.app import app
from streamtrack.footage import Footage
from streamtrack.sources.axes import Choice
from streamtrack.sources.locations import locate
from streamtrack.sources.polling import Following
from streamtrack.sources.zarr.source import ZarrSource
from tests.scenes import assert_same_runs, discs, division_at, save_zarr, streamtrack
from tests.sources.reading import Said, poll_frames, read_all, waited

MOVIE = np.random.default_rng(0).integers(1, 999, (8, 32, 48), np.uint16)
for name in ("werkzeug", "botocore"):
    logging.getLogger(name).setLevel(logging.ERROR)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def web(tmp_path):
    """Serves tmp_path. What lies under private/ needs a password or a token, and its errors quote them.

    Under guarded/, an absent file gets 403. So does every file once there is one called expired.
    """
    app = flask.Flask(__name__)

    @app.route("/<path:name>")
    def serve(name):
        login = flask.request.authorization
        if name.startswith("private") and "s3cret" not in (login and login.password, flask.request.args.get("token")):
            return f"No entry for {login and login.password} or {flask.request.args.get('token')}", 403
        if name.startswith("private/damaged") and "/c/2" in name:
            return f"No luck for {login and login.password} or {flask.request.args.get('token')}", 400
        if name.startswith("guarded") and (not (tmp_path / name).is_file() or (tmp_path / "expired").exists()):
            return "Access denied", 403
        return flask.send_from_directory(tmp_path, name)

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {"chunks": (1, 16, 48), "shards": (1, 32, 48)}])
def test_a_store_on_a_web_server_is_followed_as_it_grows(options, web, tmp_path):
    frames = poll_frames(ZarrSource(locate(f"{web}/a b.zarr"), Choice(), Following(60, 0.002, 0.1)))
    assert next(frames) is None
    array = zarr.create_array(tmp_path / "a b.zarr", shape=MOVIE.shape, dtype="u2", **{"chunks": (1, 32, 48)} | options)
    for t in (0, 1, 4, 5):
        array[t] = MOVIE[t]
        frame = next(waited(frames))
        assert frame.index == t
        np.testing.assert_array_equal(frame.image, MOVIE[t])
    assert list(read_all(f"{web}/a b.zarr")["0"]) == [0, 1, 4, 5]


@pytest.mark.parametrize("version", [2, 3])
def test_a_server_may_answer_403_for_absent_files(version, web, tmp_path):
    movie = MOVIE.copy()
    movie[2] = 0
    movie[4, 16:] = 0
    save_zarr(tmp_path / "guarded" / "m.zarr", movie, chunks=(1, 16, 48), zarr_format=version)
    (tmp_path / "guarded" / "m.zarr" / ".zattrs").unlink(missing_ok=True)
    said = Said()
    found = read_all(f"{web}/guarded/m.zarr", said)["0"]
    assert (list(found), said.warnings) == ([0, 1, 3, 4, 5, 6, 7], [])
    np.testing.assert_array_equal(found[4].image, movie[4])


def test_access_that_expires_is_not_taken_for_absent_frames(web, tmp_path):
    save_zarr(tmp_path / "guarded" / "m.zarr", MOVIE, zarr_format=2)
    frames = waited(poll_frames(ZarrSource(locate(f"{web}/guarded/m.zarr"), Choice(), None)))
    next(frames)
    (tmp_path / "expired").touch()
    with pytest.raises(StreamtrackError, match=r"Lost .*403"):
        next(frames)


secret_urls = pytest.mark.parametrize(
    "url", ["http://me:s3cret@{}/private/m.zarr", "http://{}/private/m.zarr?token=s3cret"]
)


@secret_urls
def test_credentials_open_the_store_and_reach_no_log_or_run(url, web, tmp_path):
    save_zarr(tmp_path / "private" / "m.zarr", [discs(cells) for cells in division_at(3, 6)])
    url = url.format(web.removeprefix("http://"))
    done = streamtrack("track", "--labels", url, "-o", tmp_path / "run")
    assert "6 frames, 4 tracks" in done.stdout
    assert not any(b"s3cret" in file.read_bytes() for file in (tmp_path / "run").iterdir())
    refused = streamtrack("track", url.replace("s3cret", "s3cretly"), "-o", tmp_path / "other")
    assert (refused.returncode, "403" in refused.stderr) == (1, True)
    assert "s3cret" not in done.stdout + refused.stdout + refused.stderr


@secret_urls
def test_credentials_reach_nothing_that_any_command_prints_or_writes(url, web, tmp_path, monkeypatch, caplog):
    save_zarr(tmp_path / "private" / "damaged.zarr", [discs(cells) for cells in division_at(3, 5)])
    url = url.format(web.removeprefix("http://")).replace("m.zarr", "damaged.zarr")
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    monkeypatch.setattr(page_server, "serve", lambda subject, *_: None)
    caplog.set_level(logging.DEBUG)
    said, wrong = "", url.replace("s3cret", "s3cretly")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster:
        for command in (
            f"track --labels {url} -o run --scheduler {cluster.scheduler_address}",
            *(f"inspect {url}", f"annotate {url}", "status run --json", "report run -o report.html"),
            *(f"export run --format {name} -o {name}" for name in ("geff", "trackmate", "parquet")),
        ):
            said += CliRunner().invoke(app, command.split(), catch_exceptions=False).output
        with pytest.raises(StreamtrackError, match="403") as refusal:
            track(wrong, "refused", scheduler=cluster.scheduler_address)
    assert "Cannot read frame 2" in said
    assert "s3cret" not in said + caplog.text + "".join(traceback.format_exception(refusal.value))
    assert not [file for file in out.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]
    assert {file.name for file in out.iterdir()} >= {"run", "damaged-annotations", "report.html", "geff"}


@pytest.mark.parametrize("password", ["1/s3cret", "/s3cret", "1#s3cret", "a@s3cret/b", "s3cret?", "[s3cret"])
@pytest.mark.parametrize("scheme", ["http", "s3", "ftp"])
def test_a_password_is_never_taken_for_a_host_or_a_path(scheme, password):
    with pytest.raises(StreamtrackError, match="%2F") as refusal:
        locate(f"{scheme}://me:{password}@127.0.0.1/m.zarr")
    assert "s3cret" not in str(refusal.value)


def test_a_url_that_was_made_a_path_is_not_quoted():
    with pytest.raises(StreamtrackError, match=r"^A URL needs its two slashes[^@]*$"):
        locate(Path("https://me:s3cret@127.0.0.1/m.zarr"))


def test_metadata_on_a_server_leads_nowhere_else(web, tmp_path):
    save_zarr(tmp_path / "other", MOVIE)
    for k, path in enumerate(["../other", "%2e%2e/other", "..%2Fother", f"{web}/other"]):
        zarr.create_group(tmp_path / f"{k}.zarr", attributes={"multiscales": [{"datasets": [{"path": path}]}]})
        with pytest.raises(StreamtrackError):
            read_all(f"{web}/{k}.zarr")


def test_a_run_does_not_call_the_url_that_it_names(web, tmp_path):
    store = save_zarr(tmp_path / "m.zarr", MOVIE)
    run = track(store, tmp_path / "run", detector=np.zeros_like)
    assert Footage.of_run(run, "0").has_source
    facts = run.facts()
    facts["origin"]["source"] = dict.fromkeys(("path", "from_run"), f"{web}/m.zarr")
    (run.path / "run.json").write_text(json.dumps(facts))
    assert not Footage.of_run(run, "0").has_source


def test_the_positions_of_a_bucket_are_tracked_as_on_a_disk(tmp_path, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    for name, value in {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.client("s3", region_name="us-east-1")
    client.create_bucket(Bucket="lab")
    for k in (1, 2):
        save_zarr(tmp_path / "m.zarr" / f"site{k}", [discs(cells) for cells in division_at(2 * k, 6)])
    for file in filter(lambda path: path.is_file(), (tmp_path / "m.zarr").rglob("*")):
        client.put_object(Bucket="lab", Key=file.relative_to(tmp_path).as_posix(), Body=file.read_bytes())
    try:
        remote = track(None, tmp_path / "remote", labels="s3://lab/m.zarr")
        with pytest.raises(StreamtrackError, match=r"Cannot read s3://lab/none\.zarr"):
            read_all("s3://lab/none.zarr")
    finally:
        server.stop()
    assert list(remote.positions()) == ["site1", "site2"]
    assert_same_runs(remote, track(None, tmp_path / "local", labels=tmp_path / "m.zarr"))
