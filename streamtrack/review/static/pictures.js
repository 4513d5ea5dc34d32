// The pictures of one position, in the channel and at the contrast that the controls show.

import { $, clamp, json, request } from "./api.js";

const KEPT_PICTURES = 24;
const MOST_SIDE_PX = 4096;

/** Fetches the pictures of one position, and keeps the last few. */
export class Pictures {
  /** By their queries, the promises of pictures. */
  #kept = new Map();
  /** By channel: {darkest, black, white, brightest}. */
  #levels = new Map();

  constructor(position) {
    this.position = position;
  }

  /** Sets the contrast sliders as they were for this channel. If it is new, or `anew` is set, they fit this frame. */
  async setSliders(frame, anew = false) {
    const channel = $("channel").value;
    if (!$("channel").length) return;
    if (anew || !this.#levels.has(channel)) {
      const [darkest, black, white, brightest] = await json("levels", { position: this.position, channel, frame });
      const hasContrast = brightest > darkest;
      if (!hasContrast) return;
      this.#levels.set(channel, { darkest, black, white, brightest });
    }
    const { darkest, black, white, brightest } = this.#levels.get(channel);
    const max = Math.min(brightest + (brightest - darkest) / 2, white + 4 * (white - black));
    Object.assign($("black"), { min: darkest, max, value: black });
    Object.assign($("white"), { min: darkest, max, value: white });
  }

  /** Takes the channel's contrast from the sliders. */
  readSliders() {
    const levels = this.#levels.get($("channel").value);
    if (levels) Object.assign(levels, { black: $("black").valueAsNumber, white: $("white").valueAsNumber });
  }

  /** What a canvas of this size shows of a frame, as {bitmap, edges}, or null. A plane of null is the projection. */
  async of(frame, bounds, view, [width, height], { plane = null, ownContrast = false } = {}) {
    const channel = $("channel").value;
    if (!this.#levels.has(channel)) await this.setSliders(frame);
    const [frameWidth, frameHeight] = bounds.slice(2);
    const share = (value, side) => clamp((value + 0.5) / side, 0, 1);
    const [left, right] = [view.x, view.x + width / view.scale].map((x) => share(x, frameWidth));
    const [top, bottom] = [view.y, view.y + height / view.scale].map((y) => share(y, frameHeight));
    if (!this.#levels.has(channel) || right <= left || bottom <= top) return null;
    const pixels = (length) => Math.min(Math.ceil(length * view.scale * devicePixelRatio) + 1, MOST_SIDE_PX);
    const size = { width: pixels((right - left) * frameWidth), height: pixels((bottom - top) * frameHeight) };
    const { black, white } = this.#levels.get(channel);
    const image = { position: this.position, channel, frame, z: plane ?? -1 };
    const contrast = { black, white, own_contrast: ownContrast };
    return this.#fetched({ ...image, left, top, right, bottom, ...size, ...contrast }, bounds);
  }

  /** The picture of a query, from the server unless it has been kept. One that is missing or fails is not kept. */
  #fetched(query, bounds) {
    const key = JSON.stringify(query);
    if (!this.#kept.has(key)) this.#kept.set(key, fetchPicture(query, bounds.slice(2)));
    const promise = this.#kept.get(key);
    for (const oldKey of [...this.#kept.keys()].slice(0, -KEPT_PICTURES)) this.#kept.delete(oldKey);
    const forget = () => this.#kept.delete(key);
    promise.then((picture) => picture ?? forget(), forget);
    return promise;
  }
}

async function fetchPicture(query, frameSize) {
  const response = await request("picture", query);
  if (response.status === 204) return null;
  const shares = response.headers.get("X-Edges").split(",");
  const edges = shares.map((share, index) => share * frameSize[index % 2] - 0.5);
  return { bitmap: await createImageBitmap(await response.blob()), edges };
}
