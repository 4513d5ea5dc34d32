// The review queue: its list, and the film strip and answers of the item in hand.

import { $, coalesced, element, json } from "./api.js";
import { paintCell, paintLabel, paintPicture } from "./paint.js";

const [TILES_BEFORE, TILES, TILE_PX, TILE_DIAMETERS] = [3, 7, 124, 4.5];
const [OWN, MOTHER, NAMED, OTHER] = ["#ffe45c", "#5ac8ff", "#ff7ad9", "#ffffff55"];
const QUESTIONS = {
  division: (item) => `Does ${item.parent_id} divide at frame ${item.frame}?`,
  link: (item) => `Is ${item.track_id} the same cell before frame ${item.frame} and from it on?`,
  start: (item) => `Does ${item.track_id} appear from nowhere in frame ${item.frame}?`,
  end: (item) => `Does ${item.track_id} vanish after frame ${item.frame - 1}?`,
};
const sameItem = (a, b) => ["kind", "frame", "y_px", "x_px"].every((name) => a?.[name] === b?.[name]);
const sureness = (item) =>
  item.kind === "end" || item.kind === "start" ? "" : ` ${Math.floor(100 * item.confidence)}% sure`;

export class Queue {
  items = [];
  answered = [];
  at = 0;

  constructor(player) {
    this.player = player;
    $("accept").onclick = () => this.#answer({ do: "accept", track: this.asked.track_id, frame: this.asked.frame });
    $("skip").onclick = () => this.open(this.at + 1);
    $("previous").onclick = () => this.open(this.at - 1);
  }

  /** The item in hand stays in hand for as long as it is in the queue, unless an undo has brought another back. */
  async refresh() {
    const old = this.items;
    this.items = await json("queue", { position: this.player.position });
    const place = (wanted) => this.items.findIndex((item) => sameItem(item, wanted));
    const undone = this.answered.findLast((item) => place(item) >= 0 && !old.some((own) => sameItem(own, item)));
    const still = place(undone ?? old[this.at]);
    this.at = still < 0 ? Math.max(0, Math.min(this.at, this.items.length - 1)) : still;
    $("items").replaceChildren(
      ...this.items.map((item, k) =>
        element(
          "li",
          { onclick: () => this.open(k) },
          `Frame ${item.frame - (item.kind === "end")}: ${item.kind} of ${item.kind === "division" ? item.parent_id : item.track_id}${sureness(item).replace(" ", ", ")}`,
        ),
      ),
    );
    await this.show();
  }

  async open(at) {
    this.at = Math.max(0, Math.min(at, this.items.length - 1));
    const item = this.items[this.at];
    if (!item) return;
    const { player } = this;
    player.stage.centre({ x: item.x_px, y: item.y_px }, Math.max(player.stage.view.scale, 48 / player.state.diameter));
    await Promise.all([player.visit(item.track_id, item.frame - (item.kind === "end")), this.show()]);
  }

  show = coalesced(async () => {
    const { player } = this;
    const item = this.items[this.at];
    [...$("items").children].forEach((line, k) => line.classList.toggle("current", k === this.at));
    $("items").children[this.at]?.scrollIntoView({ block: "nearest" });
    $("answers").hidden = !item;
    if (!item) {
      $("question").textContent = "Nothing doubtful is left to review.";
      return $("strip").replaceChildren();
    }
    // An answer must be to the strip that is on the screen.
    if (!sameItem(item, this.asked)) this.#allow(false);
    const fixes = await json("fixes", {
      position: player.position,
      kind: item.kind,
      number: item.track_id,
      frame: item.frame,
    });
    const tiles = await this.#tiles(
      item,
      fixes.map((fix) => fix.other),
    );
    this.asked = item;
    $("question").textContent = QUESTIONS[item.kind](item) + sureness(item);
    $("strip").replaceChildren(...tiles);
    $("fixes").replaceChildren(
      ...fixes.map((fix, k) => {
        const button = element(
          "button",
          { onclick: () => this.#answer(fix.edit) },
          element("kbd", {}, `${k + 1}`),
          ` ${fix.words}`,
        );
        button.dataset.key = k + 1;
        return button;
      }),
    );
    this.#allow(!this.answering);
  });

  async #tiles(item, named) {
    const { state, store, pictures } = this.player;
    const side = TILE_DIAMETERS * state.diameter;
    const view = { x: item.x_px - side / 2, y: item.y_px - side / 2, scale: TILE_PX / side };
    const first = Math.max(state.first, item.frame - TILES_BEFORE);
    const frames = await store.between(first, Math.min(item.frame - TILES_BEFORE + TILES - 1, state.newest));
    const images = await Promise.all(
      frames.map((_, k) => pictures.of(first + k, state.bounds, view, [TILE_PX, TILE_PX], true).catch(() => null)),
    );
    const mother = item.kind === "division" ? item.parent_id : -1;
    return frames.map((cells, k) => {
      const context = element("canvas", { width: TILE_PX, height: TILE_PX }).getContext("2d");
      paintPicture(context, view, images[k]);
      for (const cell of cells.values()) {
        const own = cell.id === item.track_id || cell.parent === mother;
        const colour = own ? OWN : cell.id === mother ? MOTHER : named.includes(cell.id) ? NAMED : OTHER;
        const wider = { ...cell, width: cell.width + 3 / view.scale, height: cell.height + 3 / view.scale };
        paintCell(context, view, wider, { colour, halo: colour !== OTHER });
        if (colour !== OTHER) paintLabel(context, view, cell, colour);
      }
      const onclick = () => (this.open(this.at), this.player.go(first + k));
      const className = first + k === item.frame ? "after" : "";
      return element("figure", { onclick, className }, context.canvas, element("figcaption", {}, `${first + k}`));
    });
  }

  async #answer(edit) {
    this.answering = true;
    this.answered = [...this.answered.slice(-100), this.asked];
    this.#allow(false);
    const made = await this.player.edit(edit);
    this.answering = false;
    await (made ? this.open(this.at) : this.show());
  }

  #allow(allowed) {
    for (const button of [$("accept"), ...$("fixes").children]) button.disabled = !allowed;
  }
}
