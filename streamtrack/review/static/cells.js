// The cells of each frame, fetched once and kept until an edit or the tracker changes them.

import { request } from "./api.js";

export const [ESTIMATED, PROVISIONAL, KEY, UNPLACED, BOX, CLICK] = [1, 2, 4, 8, 16, 32];
const COLUMNS = 10;
const KEPT_FRAMES = 120;

export class Cells {
  #frames = new Map();

  constructor(position) {
    this.position = position;
  }

  forgetAfter(frame) {
    // A new map, so that an answer which is still on its way goes into the old one.
    this.#frames = new Map([...this.#frames].filter(([t]) => t <= frame));
  }

  /** For each of these frames, a map from track id to cell. */
  async between(first, last) {
    const frames = this.#frames;
    const wanted = Array.from({ length: last - first + 1 }, (_, k) => first + k);
    const found = new Map(wanted.map((t) => [t, frames.get(t)]));
    const lacking = wanted.filter((t) => !found.get(t));
    if (lacking.length) {
      const [start, stop] = [lacking[0], lacking.at(-1) + 1];
      const response = await request("cells", { position: this.position, start, count: stop - start });
      const v = new Float64Array(await response.arrayBuffer());
      for (let t = start; t < stop; t++) found.set(t, new Map());
      for (let k = 0; k < v.length; k += COLUMNS) {
        found.get(v[k]).set(v[k + 1], {
          frame: v[k],
          id: v[k + 1],
          parent: v[k + 2],
          y: v[k + 3],
          x: v[k + 4],
          width: v[k + 5],
          height: v[k + 6],
          angle: v[k + 7],
          flags: v[k + 8],
          confidence: v[k + 9],
        });
      }
    }
    for (const [t, cells] of found) (frames.delete(t), frames.set(t, cells));
    for (const t of [...frames.keys()].slice(0, -KEPT_FRAMES)) frames.delete(t);
    return [...found.values()];
  }
}

/** A point in the cell's own axes: along its width, and along its height. */
export function local(cell, { x, y }) {
  const [cos, sin] = [Math.cos(cell.angle), Math.sin(cell.angle)];
  return [(x - cell.x) * cos + (y - cell.y) * sin, (y - cell.y) * cos - (x - cell.x) * sin];
}

/** The cells that the point lies in, deepest first. Each counts as at least `least` in radius, so small ones can be hit. */
export function cellsAt(cells, point, least) {
  const depth = (cell) => {
    const radii = [cell.width, cell.height].map((side) => (cell.flags & CLICK ? least : Math.max(side / 2, least)));
    return (cell.flags & BOX ? Math.max : Math.hypot)(...local(cell, point).map((own, k) => Math.abs(own / radii[k])));
  };
  return [...cells.values()].filter((cell) => depth(cell) <= 1).sort((a, b) => depth(a) - depth(b));
}
