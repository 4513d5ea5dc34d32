// The cells of each frame, fetched once and kept until an edit or the tracker changes them.

import { request } from "./api.js";

// The flags of a cell. backend.py has the same.
export const ESTIMATED = 1;
export const PROVISIONAL = 2;
export const KEY = 4;
export const UNPLACED = 8;
export const BOX = 16;
export const CLICK = 32;

const COLUMN_COUNT = 10;
const KEPT_FRAMES = 120;

/** The cells of one position. */
export class CellCache {
  /** By frame, a map from track id to cell. The frames that were used last come last. */
  #frames = new Map();

  constructor(position) {
    this.position = position;
  }

  /** Forgets the frames after this one. */
  forgetAfter(lastKept) {
    // A new map, so that an answer which is still on its way goes into the old one.
    this.#frames = new Map([...this.#frames].filter(([frame]) => frame <= lastKept));
  }

  /** For each of these frames, a map from track id to cell. */
  async between(first, last) {
    const kept = this.#frames;
    const frames = Array.from({ length: last - first + 1 }, (_, index) => first + index);
    const wanted = new Map(frames.map((frame) => [frame, kept.get(frame)]));
    const lacking = frames.filter((frame) => !kept.has(frame));
    if (lacking.length) {
      for (const [frame, cells] of await this.#fetch(lacking[0], lacking.at(-1) + 1)) wanted.set(frame, cells);
    }
    for (const [frame, cells] of wanted) {
      kept.delete(frame);
      kept.set(frame, cells);
    }
    for (const frame of [...kept.keys()].slice(0, -KEPT_FRAMES)) kept.delete(frame);
    return [...wanted.values()];
  }

  async #fetch(start, stop) {
    const response = await request("cells", { position: this.position, start, count: stop - start });
    const values = new Float64Array(await response.arrayBuffer());
    const frames = new Map();
    for (let frame = start; frame < stop; frame++) frames.set(frame, new Map());
    for (let offset = 0; offset < values.length; offset += COLUMN_COUNT) {
      const row = values.subarray(offset, offset + COLUMN_COUNT);
      const [frame, id, parent, y, x, width, height, angle, flags, confidence] = row;
      frames.get(frame).set(id, { frame, id, parent, y, x, width, height, angle, flags, confidence });
    }
    return frames;
  }
}

/** A point in the cell's own axes: along its width, and along its height. */
export function inCellAxes(cell, { x, y }) {
  const cos = Math.cos(cell.angle);
  const sin = Math.sin(cell.angle);
  return [(x - cell.x) * cos + (y - cell.y) * sin, (y - cell.y) * cos - (x - cell.x) * sin];
}

/** The cells that a point lies in, deepest first. Each has at least `leastRadius`, so that small ones can be hit. */
export function cellsAt(cells, point, leastRadius) {
  const depth = (cell) => {
    const radius = (side) => (cell.flags & CLICK ? leastRadius : Math.max(side / 2, leastRadius));
    const [alongWidth, alongHeight] = inCellAxes(cell, point);
    const shares = [Math.abs(alongWidth) / radius(cell.width), Math.abs(alongHeight) / radius(cell.height)];
    return cell.flags & BOX ? Math.max(...shares) : Math.hypot(...shares);
  };
  return [...cells.values()].filter((cell) => depth(cell) <= 1).sort((first, second) => depth(first) - depth(second));
}
