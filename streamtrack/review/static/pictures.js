// The pictures of one position, in the channel and at the contrast that the controls show.

import { $, json, request } from "./api.js";

const KEPT = 24;

export class Pictures {
  #kept = new Map();
  #levels = new Map();

  constructor(position) {
    this.position = position;
  }

  /** Sets the sliders: as they were for this channel, or else from this frame. */
  async level(frame, anew = false) {
    const channel = $("channel").value;
    if (!$("channel").length) return;
    if (anew || !this.#levels.has(channel)) {
      const levels = await json("levels", { position: this.position, channel, frame });
      if (!(levels[3] > levels[0])) return;
      this.#levels.set(channel, levels);
    }
    const [min, black, white, brightest] = this.#levels.get(channel);
    const max = Math.min(brightest + (brightest - min) / 2, white + 4 * (white - black));
    Object.assign($("black"), { min, max, value: black });
    Object.assign($("white"), { min, max, value: white });
  }

  slid() {
    this.#levels.get($("channel").value)?.splice(1, 2, $("black").valueAsNumber, $("white").valueAsNumber);
  }

  /** What a canvas of this size shows of a frame, as {bitmap, edges}, or null. */
  async of(frame, bounds, view, [width, height], brighten = false) {
    const channel = $("channel").value;
    if (!this.#levels.has(channel)) await this.level(frame);
    const [across, down] = bounds.slice(2);
    const share = (value, side) => Math.min(Math.max((value + 0.5) / side, 0), 1);
    const [left, right] = [view.x, view.x + width / view.scale].map((x) => share(x, across));
    const [top, bottom] = [view.y, view.y + height / view.scale].map((y) => share(y, down));
    if (!this.#levels.has(channel) || right <= left || bottom <= top) return null;
    const pixels = (length) => Math.min(Math.ceil(length * view.scale * devicePixelRatio) + 1, 4096);
    const [, black, white] = this.#levels.get(channel);
    const query = {
      position: this.position,
      channel,
      frame,
      left,
      top,
      right,
      bottom,
      width: pixels((right - left) * across),
      height: pixels((bottom - top) * down),
      black,
      white,
      brighten,
      z: $("planes").hidden ? -1 : $("plane").valueAsNumber,
    };
    const key = JSON.stringify(query);
    if (!this.#kept.has(key)) this.#kept.set(key, fetchPicture(query, [across, down]));
    const picture = this.#kept.get(key);
    for (const old of [...this.#kept.keys()].slice(0, -KEPT)) this.#kept.delete(old);
    picture.then(
      (own) => own ?? this.#kept.delete(key),
      () => this.#kept.delete(key),
    );
    return picture;
  }
}

async function fetchPicture(query, sides) {
  const response = await request("picture", query);
  if (response.status === 204) return null;
  const edges = response.headers
    .get("X-Edges")
    .split(",")
    .map((share, k) => share * sides[k % 2] - 0.5);
  return { bitmap: await createImageBitmap(await response.blob()), edges };
}
