// Draws a picture and its cells. A view is {x, y, scale}: the image point at the canvas's corner, and the zoom.

import { BOX, CLICK, ESTIMATED, KEY, PROVISIONAL, UNPLACED } from "./cells.js";

const HUES = 12;
const LABEL_PX = 11;
const SHORTEST_STEP = 1.5;

export const colourOf = (id) => `hsl(${Math.floor(((id * 0.618034) % 1) * HUES) * (360 / HUES)} 90% 64%)`;

export function paintPicture(context, view, picture) {
  const { scale } = view;
  const ratio = context.canvas.width / (context.canvas.clientWidth || context.canvas.width);
  context.setTransform(1, 0, 0, 1, 0, 0);
  context.fillStyle = "#000";
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  if (!picture) return;
  const [left, top, right, bottom] = picture.edges;
  context.imageSmoothingEnabled = scale < 4 || picture.bitmap.width < 0.9 * (right - left);
  context.drawImage(
    picture.bitmap,
    (left - view.x) * scale,
    (top - view.y) * scale,
    (right - left) * scale,
    (bottom - top) * scale,
  );
}

/** A dark `halo` sets it off from a grey or bright picture, at twice the cost. */
export function paintCell(context, view, cell, { colour, thickness, halo } = {}) {
  const [x, y] = [(cell.x - view.x) * view.scale, (cell.y - view.y) * view.scale];
  const [a, b] = [(cell.width / 2) * view.scale, (cell.height / 2) * view.scale];
  const reach = Math.max(a, b) + 8;
  if (x < -reach || y < -reach || x > context.canvas.width + reach || y > context.canvas.height + reach) return;
  context.strokeStyle = colour ?? (cell.flags & PROVISIONAL ? "#fff" : colourOf(cell.id));
  context.lineWidth = thickness ?? (cell.flags & KEY ? 2 : 1);
  context.setLineDash(cell.flags & (ESTIMATED | UNPLACED) ? [3, 3] : []);
  context.beginPath();
  if (cell.flags & CLICK) {
    (context.moveTo(x - 6, y), context.lineTo(x + 6, y), context.moveTo(x, y - 6), context.lineTo(x, y + 6));
  } else if (cell.flags & BOX) context.rect(x - a, y - b, 2 * a, 2 * b);
  else context.ellipse(x, y, a, b, cell.angle, 0, 2 * Math.PI);
  if (halo) {
    context.save();
    Object.assign(context, { strokeStyle: "#000a", lineWidth: context.lineWidth + 2 }).stroke();
    context.restore();
  }
  context.stroke();
}

/** Writes the ids of some {cell, colour} beside their cells. One that finds no free place is left out. */
export function paintLabels(context, view, labels) {
  const width = context.canvas.clientWidth || context.canvas.width;
  const height = context.canvas.clientHeight || context.canvas.height;
  Object.assign(context, { font: "11px system-ui", textAlign: "center", strokeStyle: "#000c", lineWidth: 3 });
  context.setLineDash([]);
  const written = [];
  for (const { cell, colour } of labels) {
    const centreX = (cell.x - view.x) * view.scale;
    const centreY = (cell.y - view.y) * view.scale;
    if (centreX < 0 || centreY < 0 || centreX > width || centreY > height) continue;
    const half = context.measureText(cell.id).width / 2 + 1;
    const x = Math.min(Math.max(centreX, half), width - half);
    const radius = cell.flags & CLICK ? 6 : (Math.max(cell.flags & BOX ? 0 : cell.width, cell.height) / 2) * view.scale;
    const above = centreY - radius - 4;
    const below = centreY + radius + LABEL_PX;
    const isFree = (y) => written.every((at) => Math.abs(at.x - x) > at.half + half || Math.abs(at.y - y) >= LABEL_PX);
    const places = [above, below, above - LABEL_PX, below + LABEL_PX];
    const y = places.map((place) => Math.min(Math.max(place, LABEL_PX), height - 2)).find(isFree);
    if (y === undefined) continue;
    written.push({ x, y, half });
    context.fillStyle = colour;
    context.strokeText(cell.id, x, y);
    context.fillText(cell.id, x, y);
  }
}

/** `frames` end with the one that is shown. A daughter's tail goes on as her mother's. */
export function paintTails(context, view, frames) {
  context.setLineDash([]);
  context.lineWidth = 1;
  for (const head of frames.at(-1).values()) {
    let [cell, x, y] = [head, (head.x - view.x) * view.scale, (head.y - view.y) * view.scale];
    if (head.flags & UNPLACED) continue;
    context.strokeStyle = colourOf(head.id);
    context.beginPath();
    context.moveTo(x, y);
    for (let k = frames.length - 2; k >= 0 && (cell = frames[k].get(cell.id) ?? frames[k].get(cell.parent)); k--) {
      const [u, v] = [(cell.x - view.x) * view.scale, (cell.y - view.y) * view.scale];
      if (Math.abs(u - x) + Math.abs(v - y) >= SHORTEST_STEP) context.lineTo((x = u), (y = v));
    }
    context.stroke();
  }
}
