// The review queue: its list, and the question and answers of the item in hand.

import { $, clamp, coalesced, element, json } from "./api.js";
import { sureness } from "./captions.js";
import { stripOf } from "./strip.js";

const REMEMBERED_ANSWERS = 100;
const LOOKED_AT_DIAMETERS = 5;
const KEY_LABELS = { DELETE: "⇧Del", d: "D" };
const ENDINGS = { died: "die", fused: "fuse with another cell" };
const QUESTIONS = {
  division: (item) => `Does ${item.parent_id} divide at frame ${item.frame}?`,
  link: (item) => `Is ${item.track_id} the same cell before frame ${item.frame} and from it on?`,
  start: (item) => `Does ${item.track_id} appear from nowhere in frame ${item.frame}?`,
  end: (item) => `Does ${item.track_id} ${ENDINGS[item.end_reason] ?? "vanish"} after frame ${item.frame - 1}?`,
};

/** An item keeps these while its track gets other ids. */
const IDENTITY = ["kind", "frame", "y_px", "x_px"];

const isSameItem = (first, second) => IDENTITY.every((name) => first?.[name] === second?.[name]);
const placeOf = (wanted, items) => items.findIndex((item) => isSameItem(item, wanted));
/** The frame in which the item's track can be seen. */
const frameOf = (item) => (item.kind === "end" ? item.frame - 1 : item.frame);
const surenessOf = (item) => (["start", "end"].includes(item.kind) ? "" : sureness(item.confidence));

function summary(item) {
  const track = item.kind === "division" ? item.parent_id : item.track_id;
  return [`Frame ${frameOf(item)}: ${item.kind} of ${track}`, surenessOf(item)].filter(Boolean).join(", ");
}

/** The list of questions, and the one in hand with its strip and its answers. */
export class Queue {
  #items = [];
  #answered = [];
  /** The place of the item in hand. */
  #at = 0;
  #done = 0;
  /** Items that have been skipped. They stay in the list, but the page does not come back to them by itself. */
  #skipped = [];
  /** The item whose strip is on the screen. */
  #asked = null;
  #isAnswering = false;

  constructor(player, clicks) {
    this.player = player;
    this.clicks = clicks;
    $("accept").onclick = () => this.#answer({ do: "accept", track: this.#asked.track_id, frame: this.#asked.frame });
    $("skip").onclick = () => {
      this.#skipped.push(this.#items[this.#at]);
      this.open(this.#at + 1);
    };
    $("previous").onclick = () => this.open(this.#at - 1);
  }

  /** Forgets the place in the queue, as for another position. */
  reset() {
    this.#items = [];
    this.#answered = [];
    this.#skipped = [];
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

  /** The item in hand for as long as it is there. After an answer, the best of the new ranking that was not skipped. */
  #nextPlace(old, items, wasEdited) {
    const inHand = placeOf(old[this.#at], items);
    const hasFollowUp = wasEdited && placeOf(items[0], old) < 0;
    if (inHand >= 0 && !hasFollowUp) return inHand;
    const firstUnskipped = items.findIndex((item) => placeOf(item, this.#skipped) < 0);
    return Math.max(firstUnskipped, 0);
  }

  /** Takes an item in hand, and shows its cell in the movie. */
  async open(place) {
    this.#at = clamp(place, 0, Math.max(this.#items.length - 1, 0));
    const item = this.#items[this.#at];
    if (!item) return;
    const { player } = this;
    this.clicks.stop();
    player.lookAt({ x: item.x_px, y: item.y_px });
    if (player.state.planes) await this.#goToPlaneOf(item);
    await Promise.all([player.visit(item.track_id, frameOf(item)), this.show()]);
  }

  /** Seen from above, a volume's cells hide each other. So an item is shown in the plane through its cell. */
  async #goToPlaneOf(item) {
    $("plane").value = (await this.player.planeThrough([item.track_id], frameOf(item))) ?? -1;
  }

  /** Draws the item in hand, with its answers. */
  show = coalesced(async () => {
    const { player } = this;
    const item = this.#items[this.#at];
    [...$("items").children].forEach((line, place) => line.classList.toggle("current", place === this.#at));
    $("items").children[this.#at]?.scrollIntoView({ block: "nearest" });
    $("answers").hidden = !item;
    // An answer must be to the strip that is on the screen.
    if (!isSameItem(item, this.#asked)) this.#allow(false);
    if (!item) {
      $("question").textContent = "No question is left.";
      $("strip").replaceChildren();
      $("fixes").replaceChildren();
      return;
    }
    const query = { position: player.position, kind: item.kind, number: item.track_id, frame: item.frame };
    const fixes = await json("fixes", query);
    const named = fixes.flatMap((fix) => fix.others);
    const tiles = await stripOf(player, item, named, (click) => this.#stripClicked(click));
    if (!isSameItem(item, this.#items[this.#at])) return;
    this.#asked = item;
    $("question").textContent = `${QUESTIONS[item.kind](item)} ${surenessOf(item)}`;
    $("strip").replaceChildren(...tiles);
    $("fixes").replaceChildren(...fixes.map((fix) => this.#buttonOf(fix)));
    this.#allow(!this.#isAnswering);
  });

  /** Sends an edit that was made by clicks. If it settles the item in hand, the page goes on to the next. */
  async send(edit) {
    const asked = this.#asked;
    if (asked) this.#remember(asked);
    const wasMade = await this.player.edit(edit);
    if (wasMade && asked && this.#isLookedAt(asked) && placeOf(asked, this.#items) < 0) await this.open(this.#at);
  }

  /** Whether the movie is at an item's place, and so the user is working on the queue. */
  #isLookedAt(item) {
    const { x, y } = this.player.stage.middle();
    return Math.hypot(x - item.x_px, y - item.y_px) < LOOKED_AT_DIAMETERS * this.player.state.diameter;
  }

  /** Gives a click to the correction that waits for one, and returns true. If none does, it goes to that frame. */
  #stripClicked(click) {
    if (this.clicks.isWaiting) {
      this.clicks.takeFromStrip(click);
      return true;
    }
    this.open(this.#at).then(() => this.player.go(click.frame));
    return false;
  }

  #remember(item) {
    this.#answered = [...this.#answered.slice(-REMEMBERED_ANSWERS), item];
  }

  #buttonOf(fix) {
    const key = element("kbd", {}, KEY_LABELS[fix.key] ?? fix.key);
    const properties = { title: fix.words, onclick: () => this.#answer(fix.edit) };
    const button = element("button", properties, key, ` ${fix.words}`);
    button.dataset.key = fix.key;
    return button;
  }

  async #answer(edit) {
    this.#isAnswering = true;
    this.#remember(this.#asked);
    this.#allow(false);
    const wasMade = await this.player.edit(edit);
    this.#isAnswering = false;
    await (wasMade ? this.open(this.#at) : this.show());
  }

  #allow(isAllowed) {
    for (const button of [$("accept"), ...$("fixes").children]) button.disabled = !isAllowed;
  }
}
