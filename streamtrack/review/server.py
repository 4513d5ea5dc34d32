"""The local server. It listens on loopback only, and answers only under the secret path in the address it gives.

The secret is in the path and not in a cookie, because a browser sends a host's cookies to all its ports.
"""

import contextlib
import logging
import mimetypes
import secrets
import threading
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import flask
import pydantic
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from streamtrack.errors import StreamtrackError
from streamtrack.review import pictures
from streamtrack.review.backend import Asked, Desk, Subject, Whole, family_tree, life_of
from streamtrack.review.run_backend import RunDesk
from streamtrack.runs.corrections.journal import Outdated

LOOPBACK = ("127.0.0.1", "localhost")
MOST_BYTES, MOST_FRAMES = 16_384, 64
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Model = TypeVar("Model", bound=Asked)


class At(Asked):
    position: str


class Plane(At):
    channel: str
    frame: Whole


class Picture(Plane, pictures.Window):
    pass


class Stretch(At):
    start: Whole
    count: Annotated[int, pydantic.Field(ge=1, le=MOST_FRAMES)]


class Numbered(At):
    number: Whole


class Item(Numbered):
    kind: Literal["division", "link", "start", "end"]
    frame: Whole


@contextlib.contextmanager
def serving(subject: Subject, port: int = 0) -> Iterator[str]:
    """Yields the address. With port 0 any free one is taken."""
    token = secrets.token_urlsafe(18)
    # A film strip always asks for more than it serves at once.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(
            application(subject, token), host=LOOPBACK[0], port=port, threads=4, max_request_body_size=4 * MOST_BYTES
        )
    except OSError as error:
        raise StreamtrackError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    thread = threading.Thread(target=server.run, name="server", daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK[0]}:{server.effective_port}/{token}/"
    finally:
        server.task_dispatcher.shutdown()  # waits for an edit that is under way
        server.trigger.pull_trigger(lambda: [own.close() for own in list(server._map.values())])
        thread.join(5)


def application(subject: Subject, token: str) -> flask.Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules would not load
    app = flask.Flask(__name__, template_folder=".", static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES
    app.register_blueprint(_routes(subject), url_prefix=f"/{token}")

    @app.before_request
    def guard() -> None:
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
    def confine(response: flask.Response) -> flask.Response:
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
        problems = (f"{'.'.join(map(str, own['loc'])) or 'body'}: {own['msg']}" for own in error.errors()[:3])
        return {"error": f"The request is malformed. {'; '.join(problems)}"}, 400

    return app


def _routes(subject: Subject) -> flask.Blueprint:
    routes = flask.Blueprint("routes", __name__)

    def asked(model: type[Model]) -> Model:
        return model.model_validate(flask.request.args.to_dict())

    def desk(at: At) -> Desk:
        if at.position not in subject.positions():
            flask.abort(404, f"There is no position {at.position!r}.")
        return subject.desk(at.position)

    def reviewed(at: At) -> RunDesk:
        return own if isinstance(own := desk(at), RunDesk) else flask.abort(404, "Annotations have no queue.")

    @routes.get("/")
    def page() -> Any:
        return flask.render_template(f"{subject.page}.html", title=subject.title)

    @routes.get("/positions")
    def positions() -> Any:
        return list(subject.positions())

    @routes.get("/state")
    def state() -> Any:
        return desk(asked(At)).state()

    @routes.get("/levels")
    def levels() -> Any:
        plane = desk(at := asked(Plane)).plane(at.channel, at.frame)
        return [] if plane is None else pictures.levels(plane)

    @routes.get("/picture")
    def picture() -> Any:
        if (plane := desk(at := asked(Picture)).plane(at.channel, at.frame)) is None:
            return "", 204
        file, kind, edges = pictures.encode(plane, at)
        return file, {"Content-Type": kind, "X-Edges": ",".join(map(str, edges))}

    @routes.get("/cells")
    def cells() -> Any:
        rows = desk(at := asked(Stretch)).cells(at.start, at.start + at.count)
        return rows.astype("<f8").tobytes(), {"Content-Type": "application/octet-stream"}

    @routes.get("/tree")
    def tree() -> Any:
        return family_tree(desk(at := asked(Numbered)).tracks(), at.number).tolist()

    @routes.get("/queue")
    def queue() -> Any:
        return reviewed(asked(At)).queue()

    @routes.get("/life")
    def life() -> Any:
        return life_of(desk(at := asked(Numbered)).tracks(), at.number)

    @routes.get("/depths")
    def depths() -> Any:
        return reviewed(at := asked(Numbered)).depths(at.number)

    @routes.get("/overview")
    def overview() -> Any:
        return subject.overview()

    @routes.get("/fixes")
    def fixes() -> Any:
        return reviewed(at := asked(Item)).fixes(at.kind, at.number, at.frame)

    @routes.post("/edit")
    def edit() -> Any:
        """`number` is the revision that the page has seen."""
        return {"track": desk(at := asked(Numbered)).edit(flask.request.get_data(), at.number)}

    @routes.post("/<any(undo, redo):step>")
    def retrace(step: str) -> Any:
        """`number` is the edit's."""
        own = desk(at := asked(Numbered))
        (own.undo if step == "undo" else own.redo)(at.number)
        return {}

    return routes
