// What both pages share: the movie with its controls, the selection, the tree, and sending edits.

import { $, coalesced, complain, json } from "./api.js";
import { Cells, UNPLACED, cellsAt } from "./cells.js";
import { pressControl } from "./keys.js";
import { colourOf, paintCell, paintLabels, paintPicture, paintTails } from "./paint.js";
import { Pictures } from "./pictures.js";
import { keepInAddress, placeInAddress, placeInWords } from "./places.js";
import { Stage } from "./stage.js";
import { Tree } from "./tree.js";

const [POLL_MS, PLAY_MS, HIT_PX, LABELLED_PX, HALOED_CELLS] = [700, 100, 7, 45, 600];
const CLOSE_UP_PX = 48; // of a cell, when the page goes to a place
const SELECTED = "#ffe45c";

export class Player {
  state = null;
  frame = 0;
  selected = 0;
  /** What is on the screen: its frame, its picture, and the cells of that frame and of those before it. */
  shown = { frame: -1, picture: null, frames: [new Map()] };
  /** Pages set these. The first is told of each new state, and the second draws over the movie. */
  onState = async () => {};
  onPaint = () => {};
  /** Is told when an edit goes out, and when it has been answered. */
  onSaving = () => {};
  lastEditFailed = false;
  /** A cell that is being dragged, to be drawn in place of the stored one. */
  dragged = null;
  #editing = Promise.resolve();
  #pending = 0;
  /** Until the page has gone to the place in its address, the address must be left as it is. */
  #hasArrived = false;
  #wantedPosition;

  constructor() {
    this.stage = new Stage($("movie"), () => (this.paint(), this.load()));
    this.stage.onClick = (point) => this.select(this.cellAt(point)?.id ?? 0);
    this.tree = new Tree($("tree"), (track, frame) => this.visit(track, frame));
    this.stage.onPointer = (point) => {
      $("pointer").textContent = point ? `x ${Math.round(point.x)}, y ${Math.round(point.y)}` : "";
    };
    this.#wire();
  }

  async start() {
    const place = placeInAddress(location.hash);
    this.#wantedPosition = place.position;
    for (;;) {
      await this.refresh().catch(complain);
      if (this.state && !this.#hasArrived) {
        await this.goTo(place).catch(complain);
        this.#hasArrived = true;
        this.paint();
      }
      await new Promise((wake) => setTimeout(wake, POLL_MS));
    }
  }

  get cells() {
    return this.shown.frames.at(-1);
  }

  get isSaving() {
    return this.#pending > 0;
  }

  /** Where cells overlap, the one after the selected one, so that clicking again goes through them. */
  cellAt(point, step = 1) {
    const hit = cellsAt(this.cells, point, HIT_PX / this.stage.view.scale);
    const at = hit.findIndex((cell) => cell.id === this.selected);
    return hit[at < 0 ? 0 : (at + step) % hit.length];
  }

  /** Anything but following a live run stops following it. */
  go(frame, following = false) {
    if (!this.state) return;
    this.frame = Math.min(Math.max(frame, this.state.first), this.state.newest);
    [$("frame").value, $("follow").checked] = [this.frame, following];
    return this.load();
  }

  select(track) {
    this.selected = track;
    this.paint();
    return this.#loadTree();
  }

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
      if (!this.#positions().includes(position)) throw new Error(`There is no position ${position}.`);
      $("position").value = position;
      await this.refresh();
    }
    const { first, newest } = this.state;
    if (frame < first || frame > newest) throw new Error(`There is no frame ${frame}. Choose ${first} to ${newest}.`);
    if (z !== undefined) $("plane").value = z;
    const hasPoint = x !== undefined && y !== undefined;
    if (hasPoint) this.lookAt({ x, y }, zoom > 0 ? zoom : undefined);
    if (frame !== undefined) await this.go(Math.round(frame));
    if (!track) return hasPoint && !zoom ? this.select(this.cellAt({ x, y }, 0)?.id ?? 0) : this.load();
    const [born, last] = await json("life", { position, number: track });
    await this.select(track);
    if (frame === undefined) await this.go(Math.min(Math.max(this.frame, born), last));
    if (!hasPoint && this.cells.has(track)) this.lookAt(this.cells.get(track));
  }

  /** The plane of a volume that is shown, or null for all of them at once. */
  get plane() {
    return this.state.planes && $("plane").valueAsNumber >= 0 ? $("plane").valueAsNumber : null;
  }

  #positions() {
    return [...$("position").options].map((option) => option.value);
  }

  #place() {
    const place = { position: this.position };
    if (!$("follow").checked) place.frame = this.frame;
    if (this.selected) place.track = this.selected;
    if (this.plane !== null) place.z = this.plane;
    if (this.stage.whole) return place;
    const { x, y, scale } = this.stage.view;
    const [width, height] = this.stage.size();
    place.x = (x + width / 2 / scale).toFixed(1);
    place.y = (y + height / 2 / scale).toFixed(1);
    place.zoom = scale.toPrecision(3);
    return place;
  }

  async #search(event) {
    event.preventDefault();
    await this.goTo(placeInWords($("search").value, this.#positions()));
    $("search").value = "";
    $("search").blur();
  }

  /** Of a frame's cells, those that reach the plane that is shown. */
  async #inPlane(cells, frame) {
    const { plane } = this;
    if (plane === null) return cells;
    const depths = await json("depths", { position: this.position, number: frame });
    return new Map([...cells].filter(([id]) => depths[id]?.[0] <= plane && plane <= depths[id][1]));
  }

  /** Edits go out one at a time, in order. Resolves to whether it was made. */
  edit(body) {
    const { position } = this;
    const seen = this.#pending ? null : this.state.revision;
    return this.#send(() => json("edit", { position, number: seen ?? this.state.revision }, body));
  }

  #send(post) {
    document.body.dataset.pending = ++this.#pending;
    this.onSaving();
    return (this.#editing = this.#editing.then(async () => {
      const selected = this.selected;
      const answer = await post().catch(complain);
      this.lastEditFailed = !answer;
      if (answer) $("message").hidden = true;
      if (answer && selected === this.selected) this.selected = answer.track;
      await this.refresh().catch(() => {});
      document.body.dataset.pending = --this.#pending;
      this.onSaving();
      return Boolean(answer);
    }));
  }

  refresh = coalesced(async () => {
    const names = await json("positions");
    if (names.length !== $("position").length) {
      $("position").replaceChildren(
        ...names.map((name) => new Option(name, name, false, name === (this.position ?? this.#wantedPosition))),
      );
    }
    $("positions").hidden = names.length < 2;
    if (!names.length) return;
    const position = $("position").value;
    const state = await json("state", { position });
    if (state.newest < 0) return;
    const old = position === this.position ? this.state : null;
    if (JSON.stringify(state) === JSON.stringify(old)) return;
    if (!old)
      Object.assign(this, { position, selected: 0, store: new Cells(position), pictures: new Pictures(position) });
    this.store.forgetAfter(state.revision === old?.revision ? old.frontier : -1);
    const following = !state.finished && !this.state ? true : $("follow").checked;
    const refit = !this.state || (!old && String(state.bounds) !== String(this.state.bounds));
    this.#adopt(state);
    if (refit) this.stage.fit(state.bounds);
    await Promise.all([this.go(following ? state.newest : this.frame, following), this.#loadTree()]);
    await this.onState(old);
  });

  load = coalesced(async () => {
    if (!this.state) return;
    const { frame, state, stage } = this;
    const tail = Math.min(Math.max($("tails").valueAsNumber || 0, 0), 50) | 0;
    const pictureOf = (t) => this.pictures.of(t, state.bounds, stage.view, stage.size());
    const [picture, frames] = await Promise.all([
      pictureOf(frame).catch((error) => (complain(error), null)),
      this.store.between(Math.max(0, frame - tail), frame),
    ]);
    frames.push(await this.#inPlane(frames.pop(), frame));
    const next = frame + (frame < this.shown.frame ? -1 : 1);
    const stepped = Math.abs(frame - this.shown.frame) === 1;
    this.shown = { frame, picture, frames };
    this.paint();
    if (stepped && next >= 0 && next <= state.newest) pictureOf(next).catch(() => {});
  });

  paint() {
    if (!this.state) return;
    const { context, view } = this.stage;
    const { frame, picture, frames } = this.shown;
    const chosen = this.dragged ?? this.cells.get(this.selected);
    const halo = this.cells.size < HALOED_CELLS;
    paintPicture(context, view, picture);
    const labels = chosen?.id ? [{ cell: chosen, colour: SELECTED }] : [];
    if ($("outlines").checked) {
      const others = [...this.cells.values()].filter((cell) => cell.id !== chosen?.id);
      paintTails(context, view, frames);
      for (const cell of others) paintCell(context, view, cell, { halo });
      if (this.state.diameter * view.scale > LABELLED_PX) {
        for (const cell of others) labels.push({ cell, colour: colourOf(cell.id) });
      }
    }
    if (chosen) paintCell(context, view, chosen, { colour: SELECTED, thickness: 2.5, halo: true });
    paintLabels(context, view, labels);
    this.onPaint(chosen);
    this.#describe(frame, picture, chosen);
  }

  #describe(frame, picture, cell) {
    if (frame < 0) return;
    const { first, newest, frontier, interval_s: interval, channels } = this.state;
    const minutes = Math.floor((frame * interval) / 60);
    const time =
      interval >= 60 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${+(frame * interval).toFixed(2)} s`;
    const notes = [interval && time, frame > frontier && "provisional", channels.length && !picture && "no picture"];
    $("where").textContent = [`Frame ${frame} (${first}–${newest})`, ...notes.filter(Boolean)].join(" · ");
    $("where").classList.toggle("provisional", frame > frontier);
    const facts = !cell
      ? [this.plane === null ? "not in this frame" : "not in this plane"]
      : [
          cell.flags & UNPLACED && "not placed here yet",
          cell.parent && `born from ${cell.parent}`,
          cell.confidence < 1 && `${Math.floor(100 * cell.confidence)}% sure here`,
        ];
    $("selection").textContent = this.selected
      ? [`Track ${this.selected}`, ...facts.filter(Boolean)].join(", ")
      : "Click a cell to select it";
    for (const button of document.querySelectorAll(".of-track")) button.disabled = !this.selected;
    this.tree.mark(frame);
    $("plane-number").textContent = this.plane ?? "all";
    if (!this.#hasArrived) return;
    keepInAddress(this.#place());
    document.body.dataset.frame = frame;
  }

  #adopt(state) {
    if (JSON.stringify(state.channels) !== JSON.stringify(this.state?.channels)) {
      $("channel").replaceChildren(
        ...state.channels.map((name, k) => new Option(name, name, false, k === state.tracked)),
      );
    }
    this.state = state;
    $("channels").hidden = !state.channels.length;
    $("planes").hidden = !state.planes;
    $("plane").max = (state.planes ?? 0) - 1;
    $("following").hidden = state.finished;
    Object.assign($("frame"), { min: state.first, max: state.newest });
    $("window").style.width = `${(100 * (state.newest - state.frontier)) / (state.newest + 1 - state.first)}%`;
    $("undo").disabled = !state.undo;
    $("redo").hidden = !state.redo;
    $("undo").title = $("undo").lastChild.textContent = state.undo ? `Undo: ${state.undo.description}` : "Nothing to undo";
    $("redo").title = $("redo").lastChild.textContent = `Redo: ${state.redo?.description}`;
  }

  #loadTree = coalesced(async () => {
    const { selected, position } = this;
    const rows = await json("tree", { position, number: selected });
    const found = rows.some(([id]) => id === selected);
    if (!found && selected === this.selected && rows.length < 2000) ((this.selected = 0), this.paint());
    $("tree-title").textContent = found ? `Lineage of track ${selected}` : "The largest lineages";
    this.tree.show(rows, selected, this.state);
    this.tree.mark(this.frame);
  });

  async #play() {
    const playing = (this.playing = this.playing ? null : {});
    $("play").textContent = playing ? "Pause" : "Play";
    if (playing && this.frame === this.state.newest) await this.go(0);
    while (playing && playing === this.playing) {
      if (this.frame === this.state.newest) return this.#play();
      await Promise.all([this.go(this.frame + 1), new Promise((wake) => setTimeout(wake, PLAY_MS))]);
    }
  }

  #stepPlane(step) {
    $("plane").valueAsNumber += step;
    $("plane").dispatchEvent(new Event("change"));
    return this.load();
  }

  #wire() {
    const relevel = (anew) => this.pictures.level(this.frame, anew).then(this.load);
    $("back").onclick = (event) => this.go(this.frame - (event.shiftKey ? 10 : 1));
    $("forward").onclick = (event) => this.go(this.frame + (event.shiftKey ? 10 : 1));
    $("frame").oninput = () => this.go($("frame").valueAsNumber);
    $("play").onclick = () => this.#play();
    $("follow").onchange = () => $("follow").checked && this.go(this.state.newest, true);
    $("position").onchange = this.refresh;
    $("channel").onchange = () => relevel(false);
    $("auto").onclick = () => relevel(true);
    $("black").oninput = $("white").oninput = () => (this.pictures.slid(), this.load());
    $("tails").oninput = this.load;
    $("plane").oninput = this.load;
    $("plane-down").onclick = () => this.#stepPlane(-1);
    $("plane-up").onclick = () => this.#stepPlane(1);
    $("find").onsubmit = (event) => this.#search(event).catch(complain);
    $("search").onclick = () => $("search").focus();
    $("search").addEventListener("keyup", (event) => event.key === "Escape" && $("search").blur());
    addEventListener("hashchange", (event) => this.goTo(placeInAddress(event.newURL)).catch(complain));
    $("outlines").onchange = () => this.paint();
    $("zoom-in").onclick = () => this.stage.zoom(1.5);
    $("zoom-out").onclick = () => this.stage.zoom(1 / 1.5);
    $("fit").onclick = () => this.stage.fit(this.state.bounds);
    for (const step of ["undo", "redo"]) {
      $(step).onclick = () =>
        this.#send(async () => {
          if (this.state[step]) await json(step, { position: this.position, number: this.state[step].number }, {});
          return { track: this.selected };
        });
    }
    addEventListener("change", (event) => event.target.matches("[type=search]") || event.target.blur());
    addEventListener("beforeunload", (event) => this.#pending && event.preventDefault());
    addEventListener("keydown", pressControl);
  }
}
