// The review queue: its list, and the question and answers of the item in hand.

import { $, coalesced, element, json } from "./api.js";
import { stripOf } from "./strip.js";

const REMEMBERED_ANSWERS = 100;
const KEY_LABELS = { DELETE: "⇧Del", d: "D" };
const ENDINGS = { died: "die", fused: "fuse with another cell" };
const QUESTIONS = {
  division: (item) => `Does ${item.parent_id} divide at frame ${item.frame}?`,
  link: (item) => `Is ${item.track_id} the same cell before frame ${item.frame} and from it on?`,
  start: (item) => `Does ${item.track_id} appear from nowhere in frame ${item.frame}?`,
  end: (item) => `Does ${item.track_id} ${ENDINGS[item.end_reason] ?? "vanish"} after frame ${item.frame - 1}?`,
};

const isSameItem = (a, b) => ["kind", "frame", "y_px", "x_px"].every((name) => a?.[name] === b?.[name]);
const placeOf = (wanted, items) => items.findIndex((item) => isSameItem(item, wanted));
/** The frame in which the item's track can be seen. */
const frameOf = (item) => (item.kind === "end" ? item.frame - 1 : item.frame);
const sureness = (item) => (["start", "end"].includes(item.kind) ? "" : `${Math.floor(100 * item.confidence)}% sure`);

function summary(item) {
  const track = item.kind === "division" ? item.parent_id : item.track_id;
  return [`Frame ${frameOf(item)}: ${item.kind} of ${track}`, sureness(item)].filter(Boolean).join(", ");
}

export class Queue {
  #items = [];
  #answered = [];
  #at = 0;
  #done = 0;
  /** The item whose strip is on the screen. */
  #asked = null;
  #isAnswering = false;

  constructor(player) {
    this.player = player;
    $("accept").onclick = () => this.#answer({ do: "accept", track: this.#asked.track_id, frame: this.#asked.frame });
    $("skip").onclick = () => this.open(this.#at + 1);
    $("previous").onclick = () => this.open(this.#at - 1);
  }

  /** Forgets the place in the queue, as for another position. */
  reset() {
    this.#items = [];
    this.#answered = [];
    this.#at = 0;
    this.#asked = null;
    this.#allow(false);
  }

  /** Reads the queue again. If an undo has brought an item back, the page returns to it. */
  async refresh() {
    const old = this.#items;
    const { items, done, left } = await json("queue", { position: this.player.position });
    const undone = this.#answered.findLast((item) => placeOf(item, items) >= 0 && placeOf(item, old) < 0);
    this.#at = undone ? placeOf(undone, items) : this.#nextPlace(old, items, done > this.#done);
    this.#done = done;
    this.#items = items;
    $("progress").textContent = `${done.toLocaleString("en")} done, ${left.toLocaleString("en")} left`;
    const lines = items.map((item, place) => element("li", { onclick: () => this.open(place) }, summary(item)));
    $("items").replaceChildren(...lines);
    await (undone ? this.open(this.#at) : this.show());
  }

  /** What follows from an edit. Else the item in hand for as long as it is there, and then the next in line. */
  #nextPlace(old, items, wasEdited) {
    const isFirstNew = placeOf(items[0], old) < 0;
    if (wasEdited && isFirstNew) return 0;
    const inHand = placeOf(old[this.#at], items);
    if (inHand >= 0) return inHand;
    const following = old.slice(this.#at + 1).map((item) => placeOf(item, items));
    return following.find((place) => place >= 0) ?? 0;
  }

  /** Takes an item in hand, and shows its cell in the movie. */
  async open(place) {
    this.#at = Math.max(0, Math.min(place, this.#items.length - 1));
    const item = this.#items[this.#at];
    if (!item) return;
    const { player } = this;
    player.lookAt({ x: item.x_px, y: item.y_px });
    await Promise.all([player.visit(item.track_id, frameOf(item)), this.show()]);
  }

  show = coalesced(async () => {
    const { player } = this;
    const item = this.#items[this.#at];
    [...$("items").children].forEach((line, place) => line.classList.toggle("current", place === this.#at));
    $("items").children[this.#at]?.scrollIntoView({ block: "nearest" });
    $("answers").hidden = !item;
    // An answer must be to the strip that is on the screen.
    if (!isSameItem(item, this.#asked)) this.#allow(false);
    if (!item) {
      $("question").textContent = "Nothing doubtful is left to review.";
      $("strip").replaceChildren();
      $("fixes").replaceChildren();
      return;
    }
    const query = { position: player.position, kind: item.kind, number: item.track_id, frame: item.frame };
    const fixes = await json("fixes", query);
    const named = fixes.flatMap((fix) => fix.others);
    const tiles = await stripOf(player, item, named, (frame) => this.open(this.#at).then(() => player.go(frame)));
    if (!isSameItem(item, this.#items[this.#at])) return;
    this.#asked = item;
    $("question").textContent = `${QUESTIONS[item.kind](item)} ${sureness(item)}`;
    $("strip").replaceChildren(...tiles);
    $("fixes").replaceChildren(...fixes.map((fix) => this.#buttonOf(fix)));
    this.#allow(!this.#isAnswering);
  });

  #buttonOf(fix) {
    const key = element("kbd", {}, KEY_LABELS[fix.key] ?? fix.key);
    const button = element("button", { onclick: () => this.#answer(fix.edit) }, key, ` ${fix.words}`);
    button.dataset.key = fix.key;
    return button;
  }

  async #answer(edit) {
    this.#isAnswering = true;
    this.#answered = [...this.#answered.slice(-REMEMBERED_ANSWERS), this.#asked];
    this.#allow(false);
    const wasMade = await this.player.edit(edit);
    this.#isAnswering = false;
    await (wasMade ? this.open(this.#at) : this.show());
  }

  #allow(isAllowed) {
    for (const button of [$("accept"), ...$("fixes").children]) button.disabled = !isAllowed;
  }
}
