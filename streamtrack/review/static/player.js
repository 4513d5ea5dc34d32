// What both pages share: the movie of one position, the selection, the tree, and sending edits.

import { $, clamp, coalesced, json, pause, showError } from "./api.js";
import { frameCaption, selectionCaption } from "./captions.js";
import { CellCache, cellsAt } from "./cells.js";
import { connectControls } from "./controls.js";
import { SELECTED_COLOUR, colourOf, paintCell, paintLabels, paintPicture, paintTails } from "./paint.js";
import { Pictures } from "./pictures.js";
import { keepInAddress, placeInAddress } from "./places.js";
import { Stage } from "./stage.js";
import { Tree } from "./tree.js";

const POLL_MS = 700;
const HIT_PX = 7;
const CLOSE_UP_PX = 48; // the width of a cell on the screen, when the page goes to a place
const LABELLED_PX = 45; // cells that are at least this wide on the screen show their ids
const MOST_HALOED_CELLS = 600;
const MOST_TAIL_FRAMES = 50;
const MOST_TREE_TRACKS = 2000; // as in backend.py

/** Shows one position at a time, and keeps up with the server's state. */
export class Player {
  position = undefined;
  /** The server's description of the position, or null until its first frame. */
  state = null;
  /** The frame that has been stepped to. Its picture may still be on the way. */
  frame = 0;
  selected = 0;
  /** What is on the screen: its frame, its picture, and the cells of that frame and of those before it. */
  shown = { frame: -1, picture: null, frames: [new Map()] };
  /** A cell that is being dragged, to be drawn in place of the stored one. */
  dragged = null;
  lastEditFailed = false;
  /** Is told of each new state. It is given the one before, or null if the position is another. */
  onState = async () => {};
  /** Draws over the movie. It is given the selected cell. */
  onPaint = () => {};
  /** Is told when an edit goes out, and when it has been answered. */
  onSaving = () => {};

  #lastEdit = Promise.resolve();
  #pendingEdits = 0;
  /** While an edit is on its way, the promise of the track that it will select. */
  #upcomingSelection = null;
  /** Until the page has gone to the place in its address, the address must be left as it is. */
  #hasArrived = false;
  #positionInAddress;

  constructor() {
    this.stage = new Stage($("movie"), () => {
      this.paint();
      this.load();
    });
    this.stage.onClick = (point) => this.selectAt(point);
    this.stage.onPointer = (point) => {
      $("pointer").textContent = point ? `x ${Math.round(point.x)}, y ${Math.round(point.y)}` : "";
    };
    this.tree = new Tree($("tree"), (track, frame) => this.visit(track, frame));
    connectControls(this);
  }

  /** Goes to the place in the page's address, and then polls the server for ever. */
  async start() {
    const place = placeInAddress(location.hash);
    this.#positionInAddress = place.position;
    for (;;) {
      await this.refresh().catch(showError);
      if (this.state && !this.#hasArrived) {
        await this.goTo(place).catch(showError);
        this.#hasArrived = true;
        this.paint();
      }
      await pause(POLL_MS);
    }
  }

  /** The cells on the screen, by track id. */
  get cells() {
    return this.shown.frames.at(-1);
  }

  get isSaving() {
    return this.#pendingEdits > 0;
  }

  /** The plane of a volume that is shown, or null for all of them at once. */
  get plane() {
    const plane = $("plane").valueAsNumber;
    return this.state.planes && plane >= 0 ? plane : null;
  }

  positionNames() {
    return [...$("position").options].map((option) => option.value);
  }

  /** The cell at a point. Where several overlap, it is the one `step` after the selected one. */
  cellAt(point, step = 1) {
    const hits = cellsAt(this.cells, point, HIT_PX / this.stage.view.scale);
    const selectedIndex = hits.findIndex((cell) => cell.id === this.selected);
    return selectedIndex < 0 ? hits[0] : hits[(selectedIndex + step) % hits.length];
  }

  /** Selects the cell at a point, or nothing. Clicking again goes through cells that overlap. */
  selectAt(point, step = 1) {
    return this.select(this.cellAt(point, step)?.id ?? 0);
  }

  /** Selects a track, or with 0 nothing. */
  select(track) {
    this.selected = track;
    this.#upcomingSelection = null;
    this.paint();
    return this.#loadTree();
  }

  /** Shows a frame. Unless `following` is set, the page stops following a live run. */
  go(frame, following = false) {
    if (!this.state) return;
    this.frame = clamp(frame, this.state.first, this.state.newest);
    $("frame").value = this.frame;
    $("follow").checked = following;
    return this.load();
  }

  /** Selects a track, and shows it in a frame. */
  async visit(track, frame) {
    await Promise.all([this.go(frame), this.select(track)]);
    if (this.cells.has(track)) this.stage.reveal(this.cells.get(track));
  }

  /** Centres the movie on a point, near enough to see single cells. */
  lookAt(point, zoom = Math.max(this.stage.view.scale, CLOSE_UP_PX / this.state.diameter)) {
    this.stage.centre(point, zoom);
  }

  /** Goes to a place, as places.js describes them. */
  async goTo({ position = this.position, track, frame, x, y, z, zoom }) {
    if (position !== this.position) {
      if (!this.positionNames().includes(position)) throw new Error(`There is no position ${position}.`);
      $("position").value = position;
      await this.refresh();
    }
    const { first, newest } = this.state;
    if (frame < first || frame > newest) throw new Error(`There is no frame ${frame}. Choose ${first} to ${newest}.`);
    if (z !== undefined) $("plane").value = z;
    const hasPoint = x !== undefined && y !== undefined;
    if (hasPoint) this.lookAt({ x, y }, zoom > 0 ? zoom : undefined);
    if (frame !== undefined) await this.go(Math.round(frame));
    if (track) {
      const [trackFirst, trackLast] = await json("life", { position, number: track });
      await this.select(track);
      if (frame === undefined) await this.go(clamp(this.frame, trackFirst, trackLast));
      if (!hasPoint && this.cells.has(track)) this.lookAt(this.cells.get(track));
    } else if (hasPoint && !zoom) {
      await this.selectAt({ x, y }, 0);
    } else {
      await this.load();
    }
  }

  /** Sends an edit. Edits go out one at a time, in order. Resolves to whether it was made. */
  edit(body) {
    return this.#send(this.#poster(body));
  }

  /** Sends an edit of the selected track. Just after another edit, that is the track which that one will select. */
  editSelected(body) {
    const selection = this.#upcomingSelection ?? this.selected;
    const post = this.#poster(body);
    return this.#send(async () => {
      const track = await selection;
      return track ? post({ track }) : { track: 0 };
    });
  }

  /** `step` is "undo" or "redo". */
  undoOrRedo(step) {
    const selection = this.#upcomingSelection ?? this.selected;
    return this.#send(async () => {
      const edit = this.state[step];
      if (edit) await json(step, { position: this.position, number: edit.number }, {});
      return { track: await selection };
    });
  }

  /** Asks the server for its state, and shows whatever has changed. */
  refresh = coalesced(async () => {
    const position = await this.#chosenPosition();
    if (position === undefined) return;
    const state = await json("state", { position });
    if (state.newest < 0) return;
    const oldState = position === this.position ? this.state : null;
    if (JSON.stringify(state) === JSON.stringify(oldState)) return;
    if (!oldState) {
      this.position = position;
      this.selected = 0;
      this.#upcomingSelection = null;
      this.cellCache = new CellCache(position);
      this.pictures = new Pictures(position);
    }
    this.cellCache.forgetAfter(state.revision === oldState?.revision ? oldState.frontier : -1);
    const isFirstState = !this.state;
    const following = (isFirstState && !state.finished) || $("follow").checked;
    const hasOtherBounds = isFirstState || (!oldState && String(state.bounds) !== String(this.state.bounds));
    this.#adopt(state);
    if (hasOtherBounds) this.stage.fit(state.bounds);
    await Promise.all([this.go(following ? state.newest : this.frame, following), this.#loadTree()]);
    await this.onState(oldState);
  });

  /** Fetches the present frame's picture and cells, and draws them. */
  load = coalesced(async () => {
    if (!this.state) return;
    const { frame, state, stage, plane } = this;
    const tailFrames = Math.floor(clamp($("tails").valueAsNumber || 0, 0, MOST_TAIL_FRAMES));
    const pictureOf = (wanted) => this.pictures.of(wanted, state.bounds, stage.view, stage.size(), { plane });
    const [picture, frames] = await Promise.all([
      pictureOf(frame).catch(showError),
      this.cellCache.between(Math.max(0, frame - tailFrames), frame),
    ]);
    frames.push(await this.cellsInPlane(frames.pop(), frame, plane));
    const step = frame - this.shown.frame;
    this.shown = { frame, picture, frames };
    this.paint();
    const next = frame + step;
    if (Math.abs(step) === 1 && next >= 0 && next <= state.newest) pictureOf(next).catch(() => {});
  });

  /** Of a frame's cells, those that reach a plane. With null, all of them. */
  async cellsInPlane(cells, frame, plane) {
    if (plane === null) return cells;
    const depths = await json("depths", { position: this.position, number: frame });
    return new Map([...cells].filter(([id]) => depths[id]?.[0] <= plane && plane <= depths[id][1]));
  }

  /** The plane of a volume that runs through the middle of some tracks' cells in a frame, or null if they have none. */
  async planeThrough(tracks, frame) {
    const depths = await json("depths", { position: this.position, number: frame });
    const ends = tracks.flatMap((track) => depths[track] ?? []);
    if (!ends.length) return null;
    return clamp(Math.round(ends.reduce((sum, z) => sum + z) / ends.length), 0, this.state.planes - 1);
  }

  /** Draws what has been fetched. */
  paint() {
    if (!this.state) return;
    const { context, view } = this.stage;
    const { picture, frames } = this.shown;
    const chosen = this.dragged ?? this.cells.get(this.selected);
    const labels = chosen?.id ? [{ cell: chosen, colour: SELECTED_COLOUR }] : [];
    paintPicture(context, view, picture);
    if ($("outlines").checked) {
      const halo = this.cells.size < MOST_HALOED_CELLS;
      const others = [...this.cells.values()].filter((cell) => cell.id !== chosen?.id);
      paintTails(context, view, frames);
      for (const cell of others) paintCell(context, view, cell, { halo });
      if (this.state.diameter * view.scale > LABELLED_PX) {
        for (const cell of others) labels.push({ cell, colour: colourOf(cell.id) });
      }
    }
    if (chosen) paintCell(context, view, chosen, { colour: SELECTED_COLOUR, thickness: 2.5, halo: true });
    paintLabels(context, view, labels);
    this.onPaint(chosen);
    this.#describe(chosen);
  }

  /** A function that posts an edit, with any further fields that it is given. */
  #poster(body) {
    const { position } = this;
    // An edit that waits behind this page's own has seen whatever those do.
    const seenRevision = this.isSaving ? null : this.state.revision;
    return (fields) => json("edit", { position, number: seenRevision ?? this.state.revision }, { ...body, ...fields });
  }

  /** Queues a request that resolves to {track}. That track is then selected, unless the user has selected another. */
  #send(post) {
    const formerSelection = this.#upcomingSelection ?? this.selected;
    const answered = this.#lastEdit.then(() => post()).catch(showError);
    const selection = answered.then((answer) => (answer ? answer.track : formerSelection));
    this.#upcomingSelection = selection;
    this.#countPending(1);
    this.#lastEdit = Promise.all([answered, selection]).then(async ([answer, track]) => {
      this.lastEditFailed = !answer;
      if (answer) $("message").hidden = true;
      if (this.#upcomingSelection === selection) {
        this.selected = track;
        this.#upcomingSelection = null;
      }
      await this.refresh().catch(() => {});
      this.#countPending(-1);
      return Boolean(answer);
    });
    return this.#lastEdit;
  }

  #countPending(change) {
    this.#pendingEdits += change;
    document.body.dataset.pending = this.#pendingEdits;
    this.#enableTrackButtons();
    this.onSaving();
  }

  #enableTrackButtons() {
    const hasTrack = Boolean(this.selected || this.#upcomingSelection);
    for (const button of document.querySelectorAll(".of-track")) button.disabled = !hasTrack;
  }

  /** Brings the list of positions up to date, and returns the one that is chosen in it. */
  async #chosenPosition() {
    const names = await json("positions");
    if (names.length !== $("position").length) {
      const chosen = this.position ?? this.#positionInAddress;
      $("position").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
    }
    $("positions").hidden = names.length < 2;
    return names.length ? $("position").value : undefined;
  }

  /** Takes a new state, and fits the controls to it. */
  #adopt(state) {
    if (JSON.stringify(state.channels) !== JSON.stringify(this.state?.channels)) {
      const options = state.channels.map((name, index) => new Option(name, name, false, index === state.tracked));
      $("channel").replaceChildren(...options);
    }
    this.state = state;
    $("channels").hidden = !state.channels.length;
    $("planes").hidden = !state.planes;
    $("plane").max = (state.planes ?? 0) - 1;
    $("following").hidden = state.finished;
    Object.assign($("frame"), { min: state.first, max: state.newest });
    const provisionalShare = (state.newest - state.frontier) / (state.newest + 1 - state.first);
    $("window").style.width = `${100 * provisionalShare}%`;
    $("undo").disabled = !state.undo;
    $("redo").hidden = !state.redo;
    nameButton($("undo"), state.undo ? `Undo: ${state.undo.description}` : "Nothing to undo");
    nameButton($("redo"), `Redo: ${state.redo?.description}`);
  }

  /** Brings the captions, the buttons and the page's address up to date with the screen. */
  #describe(chosen) {
    const { frame, picture } = this.shown;
    if (frame < 0) return;
    $("where").textContent = frameCaption(this.state, frame, Boolean(picture));
    $("where").classList.toggle("provisional", frame > this.state.frontier);
    $("selection").textContent = selectionCaption(this.selected, chosen, this.plane);
    $("plane-number").textContent = this.plane ?? "all";
    this.#enableTrackButtons();
    this.tree.markFrame(frame);
    if (!this.#hasArrived) return;
    keepInAddress(this.#place());
    document.body.dataset.frame = frame;
  }

  /** Where the page is, as places.js describes places. */
  #place() {
    const place = { position: this.position };
    if (!$("follow").checked) place.frame = this.frame;
    if (this.selected) place.track = this.selected;
    if (this.plane !== null) place.z = this.plane;
    if (this.stage.fittedBounds) return place;
    const { x, y } = this.stage.middle();
    return { ...place, x: x.toFixed(1), y: y.toFixed(1), zoom: this.stage.view.scale.toPrecision(3) };
  }

  #loadTree = coalesced(async () => {
    const { selected, position } = this;
    const rows = await json("tree", { position, number: selected });
    const hasSelected = rows.some(([id]) => id === selected);
    const isSelectedGone = !hasSelected && rows.length < MOST_TREE_TRACKS;
    if (isSelectedGone && selected === this.selected) {
      this.selected = 0;
      this.paint();
    }
    $("tree-title").textContent = hasSelected ? `Lineage of track ${selected}` : "The largest lineages";
    this.tree.show(rows, selected, this.state);
    this.tree.markFrame(this.frame);
  });
}

function nameButton(button, words) {
  button.title = words;
  button.lastChild.textContent = words;
}
