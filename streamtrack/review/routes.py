"""The addresses that the pages call, and the query that each takes."""

from typing import Annotated, Any, Literal, TypeVar

import flask
import pydantic

from streamtrack.review import pictures
from streamtrack.review.backend import PageBackend, PageRequest, Subject, Whole, family_tree, life_of
from streamtrack.review.run_backend import RunBackend

MOST_FRAMES = 64
Query = TypeVar("Query", bound=PageRequest)


class PositionQuery(PageRequest):
    """Names a position."""

    position: str


class ImageQuery(PositionQuery):
    """Names one frame of a channel."""

    channel: str
    frame: Whole


class PictureQuery(ImageQuery, pictures.Window):
    """Names a window of one frame of a channel."""


class FramesQuery(PositionQuery):
    """Names some consecutive frames."""

    start: Whole
    count: Annotated[int, pydantic.Field(ge=1, le=MOST_FRAMES)]


class NumberQuery(PositionQuery):
    """Names a track, a frame, an edit or a revision, as the route says."""

    number: Whole


class QuestionQuery(NumberQuery):
    """Names an item of the queue. `number` is its track."""

    kind: Literal["division", "link", "start", "end"]
    frame: Whole


def routes_for(subject: Subject) -> flask.Blueprint:
    """The page of a subject, and all that the page asks for and sends."""
    routes = flask.Blueprint("routes", __name__)

    def backend(query: PositionQuery) -> PageBackend:
        if query.position not in subject.positions():
            flask.abort(404, f"There is no position {query.position!r}.")
        return subject.backend(query.position)

    def run_backend(query: PositionQuery) -> RunBackend:
        position_backend = backend(query)
        if not isinstance(position_backend, RunBackend):
            flask.abort(404, "Annotations have no queue.")
        return position_backend

    @routes.get("/")
    def page() -> Any:
        return flask.render_template(f"{subject.page}.html", title=subject.title)

    @routes.get("/positions")
    def positions() -> Any:
        return list(subject.positions())

    @routes.get("/overview")
    def overview() -> Any:
        return subject.overview()

    @routes.get("/state")
    def state() -> Any:
        return backend(_query(PositionQuery)).state()

    @routes.get("/levels")
    def levels() -> Any:
        query = _query(ImageQuery)
        image = backend(query).image(query.channel, query.frame)
        return [] if image is None else list(pictures.levels(image))

    @routes.get("/picture")
    def picture() -> Any:
        query = _query(PictureQuery)
        image = backend(query).image(query.channel, query.frame)
        if image is None:
            return "", 204
        encoded = pictures.encode(image, query)
        return encoded.file, {"Content-Type": encoded.media_type, "X-Edges": ",".join(map(str, encoded.edges))}

    @routes.get("/cells")
    def cells() -> Any:
        query = _query(FramesQuery)
        rows = backend(query).cells(query.start, query.start + query.count)
        return rows.astype("<f8").tobytes(), {"Content-Type": "application/octet-stream"}

    @routes.get("/tree")
    def tree() -> Any:
        query = _query(NumberQuery)
        return family_tree(backend(query).tracks(), selected=query.number).tolist()

    @routes.get("/life")
    def life() -> Any:
        query = _query(NumberQuery)
        return life_of(backend(query).tracks(), track_id=query.number)

    @routes.get("/depths")
    def depths() -> Any:
        query = _query(NumberQuery)
        return run_backend(query).depths(frame=query.number)

    @routes.get("/queue")
    def queue() -> Any:
        return run_backend(_query(PositionQuery)).queue()

    @routes.get("/fixes")
    def fixes() -> Any:
        query = _query(QuestionQuery)
        return run_backend(query).fixes(query.kind, query.number, query.frame)

    @routes.post("/edit")
    def edit() -> Any:
        query = _query(NumberQuery)
        return {"track": backend(query).edit(flask.request.get_data(), seen_revision=query.number)}

    @routes.post("/undo")
    def undo() -> Any:
        query = _query(NumberQuery)
        backend(query).undo(query.number)
        return {}

    @routes.post("/redo")
    def redo() -> Any:
        query = _query(NumberQuery)
        backend(query).redo(query.number)
        return {}

    return routes


def _query(model: type[Query]) -> Query:
    """The query of the request that is being served, checked against a model."""
    return model.model_validate(flask.request.args.to_dict())
