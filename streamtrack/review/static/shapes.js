// The geometry of drawing and reshaping annotations.

import { BOX, CLICK, inCellAxes } from "./cells.js";

// A handle is a place on the outline, in halves of the shape's width and of its height.
const CORNERS = [
  [1, 1],
  [1, -1],
  [-1, 1],
  [-1, -1],
];
const ENDS_OF_AXES = [
  [1, 0],
  [-1, 0],
  [0, 1],
  [0, -1],
];

const midway = (from, to) => ({ x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 });

/** The box between two opposite corners. */
export function boxBetween(from, to) {
  return { ...midway(from, to), width: Math.abs(from.x - to.x), height: Math.abs(from.y - to.y), angle: 0 };
}

/** The centre, width and angle of an ellipse whose axis runs between two points. */
export function axisBetween(from, to) {
  const dx = to.x - from.x;
  const dy = to.y - from.y;
  return { ...midway(from, to), width: Math.hypot(dx, dy), angle: Math.atan2(dy, dx) };
}

/** The points at which a cell can be reshaped. A click has none. */
export function handlesOf(cell) {
  if (cell.flags & CLICK) return [];
  const cos = Math.cos(cell.angle);
  const sin = Math.sin(cell.angle);
  return (cell.flags & BOX ? CORNERS : ENDS_OF_AXES).map(([widthSide, heightSide]) => {
    const along = (widthSide * cell.width) / 2;
    const across = (heightSide * cell.height) / 2;
    const x = cell.x + along * cos - across * sin;
    const y = cell.y + along * sin + across * cos;
    return { x, y, isOnAxis: widthSide !== 0 };
  });
}

/** What changes when a handle is dragged to a point. The opposite one stays, but an ellipse's sides move together. */
export function reshaped(cell, handle, point) {
  const opposite = { x: 2 * cell.x - handle.x, y: 2 * cell.y - handle.y };
  if (cell.flags & BOX) return boxBetween(opposite, point);
  if (handle.isOnAxis) return axisBetween(opposite, point);
  const [, across] = inCellAxes(cell, point);
  return { height: 2 * Math.abs(across) };
}
