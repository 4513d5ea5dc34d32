// Draws a picture and its cells. A view is {x, y, scale}: the image point at the canvas's corner, and the zoom.

import { clamp } from "./api.js";
import { BOX, CLICK, ESTIMATED, KEY, PROVISIONAL, UNPLACED } from "./cells.js";

export const SELECTED_COLOUR = "#ffe45c";
const HUES = 12;
const GOLDEN_RATIO = 0.618034;
const LABEL_PX = 11;
const CROSS_PX = 6;
const SHORTEST_TAIL_STEP_PX = 1.5;

/** A track's colour. Tracks with neighbouring ids get very different ones. */
export function colourOf(id) {
  const hue = Math.floor(((id * GOLDEN_RATIO) % 1) * HUES);
  return `hsl(${hue * (360 / HUES)} 90% 64%)`;
}

/** Where an image point lies on the canvas. */
export const onCanvas = (view, { x, y }) => ({ x: (x - view.x) * view.scale, y: (y - view.y) * view.scale });

/** Clears the canvas, and draws a picture on it if there is one. */
export function paintPicture(context, view, picture) {
  const { canvas } = context;
  const pixelRatio = canvas.width / (canvas.clientWidth || canvas.width);
  context.setTransform(1, 0, 0, 1, 0, 0);
  context.fillStyle = "#000";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
  if (!picture) return;
  const [left, top, right, bottom] = picture.edges;
  const corner = onCanvas(view, { x: left, y: top });
  const isShrunk = picture.bitmap.width < 0.9 * (right - left);
  context.imageSmoothingEnabled = view.scale < 4 || isShrunk;
  context.drawImage(picture.bitmap, corner.x, corner.y, (right - left) * view.scale, (bottom - top) * view.scale);
}

/** Draws a cell's outline. A dark `halo` sets it off from a grey or bright picture, at twice the cost. */
export function paintCell(context, view, cell, { colour, thickness, halo } = {}) {
  const { x, y } = onCanvas(view, cell);
  const halfWidth = (cell.width / 2) * view.scale;
  const halfHeight = (cell.height / 2) * view.scale;
  const reach = Math.max(halfWidth, halfHeight) + 8;
  if (x < -reach || y < -reach || x > context.canvas.width + reach || y > context.canvas.height + reach) return;
  context.strokeStyle = colour ?? (cell.flags & PROVISIONAL ? "#fff" : colourOf(cell.id));
  context.lineWidth = thickness ?? (cell.flags & KEY ? 2 : 1);
  context.setLineDash(cell.flags & (ESTIMATED | UNPLACED) ? [3, 3] : []);
  context.beginPath();
  if (cell.flags & CLICK) {
    context.moveTo(x - CROSS_PX, y);
    context.lineTo(x + CROSS_PX, y);
    context.moveTo(x, y - CROSS_PX);
    context.lineTo(x, y + CROSS_PX);
  } else if (cell.flags & BOX) {
    context.rect(x - halfWidth, y - halfHeight, 2 * halfWidth, 2 * halfHeight);
  } else {
    context.ellipse(x, y, halfWidth, halfHeight, cell.angle, 0, 2 * Math.PI);
  }
  if (halo) {
    context.save();
    context.strokeStyle = "#000a";
    context.lineWidth += 2;
    context.stroke();
    context.restore();
  }
  context.stroke();
}

/** Marks a point that has been clicked with a cross. */
export function paintCross(context, view, point) {
  const cross = { ...point, width: 0, height: 0, flags: CLICK };
  paintCell(context, view, cross, { colour: "#fff", thickness: 2, halo: true });
}

/** Writes the ids of some {cell, colour} beside their cells. One that finds no free place is left out. */
export function paintLabels(context, view, labels) {
  const width = context.canvas.clientWidth || context.canvas.width;
  const height = context.canvas.clientHeight || context.canvas.height;
  Object.assign(context, { font: `${LABEL_PX}px system-ui`, textAlign: "center", strokeStyle: "#000c", lineWidth: 3 });
  context.setLineDash([]);
  const written = [];
  for (const { cell, colour } of labels) {
    const centre = onCanvas(view, cell);
    if (centre.x < 0 || centre.y < 0 || centre.x > width || centre.y > height) continue;
    const half = context.measureText(cell.id).width / 2 + 1;
    const x = clamp(centre.x, half, width - half);
    const reach = verticalReach(cell, view);
    const above = centre.y - reach - 4;
    const below = centre.y + reach + LABEL_PX;
    const isFree = (y) => written.every((at) => Math.abs(at.x - x) > at.half + half || Math.abs(at.y - y) >= LABEL_PX);
    const places = [above, below, above - LABEL_PX, below + LABEL_PX];
    const y = places.map((place) => clamp(place, LABEL_PX, height - 2)).find(isFree);
    if (y === undefined) continue;
    written.push({ x, y, half });
    context.fillStyle = colour;
    context.strokeText(cell.id, x, y);
    context.fillText(cell.id, x, y);
  }
}

/** How far a cell's outline reaches above its centre, on the canvas. */
function verticalReach(cell, view) {
  if (cell.flags & CLICK) return CROSS_PX;
  return (Math.hypot(cell.width * Math.sin(cell.angle), cell.height * Math.cos(cell.angle)) / 2) * view.scale;
}

/** Draws where each cell has come from. `frames` end with the one shown. A daughter's tail goes on as her mother's. */
export function paintTails(context, view, frames) {
  const newestFirst = frames.slice(0, -1).reverse();
  context.setLineDash([]);
  context.lineWidth = 1;
  for (const head of frames.at(-1).values()) {
    if (head.flags & UNPLACED) continue;
    let cell = head;
    let drawn = onCanvas(view, head);
    context.strokeStyle = colourOf(head.id);
    context.beginPath();
    context.moveTo(drawn.x, drawn.y);
    for (const cells of newestFirst) {
      cell = cells.get(cell.id) ?? cells.get(cell.parent);
      if (!cell) break;
      const point = onCanvas(view, cell);
      if (Math.abs(point.x - drawn.x) + Math.abs(point.y - drawn.y) < SHORTEST_TAIL_STEP_PX) continue;
      context.lineTo(point.x, point.y);
      drawn = point;
    }
    context.stroke();
  }
}
