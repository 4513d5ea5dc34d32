"""The local server. It listens on loopback only, and answers only under the secret path in the address it gives.

The secret is in the path and not in a cookie, because a browser sends a host's cookies to all its ports.
"""

import contextlib
import logging
import mimetypes
import secrets
import threading
from collections.abc import Iterator
from typing import Any

import flask
import pydantic
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from streamtrack.errors import StreamtrackError
from streamtrack.review.backend import Subject
from streamtrack.review.routes import routes_for
from streamtrack.runs.corrections.journal import Outdated

LOOPBACK = ("127.0.0.1", "localhost")
MOST_BYTES = 16_384
"""The largest body that a request may have."""
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextlib.contextmanager
def serving(subject: Subject, port: int = 0) -> Iterator[str]:
    """Serve a subject's page in a thread, and yield its address. With port 0 any free one is taken."""
    token = secrets.token_urlsafe(18)
    # A film strip always asks for more than it serves at once.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    app = application(subject, token)
    sockets: dict[int, Any] = {}
    try:
        server: Any = create_server(
            app, sockets, host=LOOPBACK[0], port=port, threads=4, max_request_body_size=4 * MOST_BYTES
        )
    except OSError as error:
        wasyncore.close_all(sockets)
        raise StreamtrackError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    stopping = threading.Event()

    def serve() -> None:
        while not stopping.is_set():
            wasyncore.loop(timeout=1, map=sockets, count=1)

    thread = threading.Thread(target=serve, name="server", daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK[0]}:{server.effective_port}/{token}/"
    finally:
        # The sockets are closed last, when no thread can use one any more.
        server.task_dispatcher.shutdown()  # waits for an edit that is under way
        stopping.set()
        server.pull_trigger()
        thread.join()
        wasyncore.close_all(sockets)


def application(subject: Subject, token: str) -> flask.Flask:
    """The web application of a subject. It answers only under the token, and gives every error as JSON."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules would not load
    app = flask.Flask(__name__, template_folder=".", static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES
    app.register_blueprint(routes_for(subject), url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        request = flask.request
        # Any port will do, since a tunnel may give it another.
        if request.host.partition(":")[0] not in LOOPBACK:
            flask.abort(403, "This server answers only as 127.0.0.1 or localhost. Use the address that it printed.")
        if request.headers.get("Origin") not in (None, f"http://{request.host}"):
            flask.abort(403, "This server answers only its own page.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            flask.abort(
                403, "The token is missing or old. Open the whole address that streamtrack printed at its last start."
            )
        if request.method == "POST" and not request.is_json:
            flask.abort(415, "Send JSON.")

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    @app.errorhandler(StreamtrackError)
    @app.errorhandler(OSError)
    def impossible(error: Exception) -> Any:
        return {"error": str(error)}, 409 if isinstance(error, Outdated) else 422

    @app.errorhandler(pydantic.ValidationError)
    def malformed(error: pydantic.ValidationError) -> Any:
        problems = []
        for problem in error.errors()[:3]:
            field = ".".join(map(str, problem["loc"])) or "body"
            problems.append(f"{field}: {problem['msg']}")
        return {"error": f"The request is malformed. {'; '.join(problems)}"}, 400

    return app
