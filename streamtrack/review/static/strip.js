// The film strip of a queue item: a few frames around it, with the cells that it is about.

import { element } from "./api.js";
import { paintCell, paintLabels, paintPicture } from "./paint.js";

const FRAMES_EACH_SIDE = 3;
const TILE_PX = 124;
const TILE_DIAMETERS = 4.5;
const COLOURS = { asked: "#ffe45c", mother: "#5ac8ff", named: "#ff7ad9", other: "#ffffff55" };

/** One figure for each frame. `named` are the further tracks in the answers, and `onPick` is given a frame. */
export async function stripOf(player, item, named, onPick) {
  const { state, store, pictures } = player;
  const side = TILE_DIAMETERS * state.diameter;
  const view = { x: item.x_px - side / 2, y: item.y_px - side / 2, scale: TILE_PX / side };
  const first = Math.max(state.first, item.frame - FRAMES_EACH_SIDE);
  const frames = await store.between(first, Math.min(item.frame + FRAMES_EACH_SIDE, state.newest));
  const pictureOf = (frame) => pictures.of(frame, state.bounds, view, [TILE_PX, TILE_PX], true).catch(() => null);
  const images = await Promise.all(frames.map((_, index) => pictureOf(first + index)));
  return frames.map((cells, index) => {
    const frame = first + index;
    const context = element("canvas", { width: TILE_PX, height: TILE_PX }).getContext("2d");
    paintPicture(context, view, images[index]);
    paintCells(context, view, cells, (cell) => roleOf(cell, item, named));
    const properties = { onclick: () => onPick(frame), className: frame === item.frame ? "after" : "" };
    return element("figure", properties, context.canvas, element("figcaption", {}, `${frame}`));
  });
}

function roleOf(cell, item, named) {
  const mother = item.kind === "division" ? item.parent_id : -1;
  if (cell.id === item.track_id || cell.parent === mother) return "asked";
  if (cell.id === mother) return "mother";
  return named.includes(cell.id) ? "named" : "other";
}

function paintCells(context, view, cells, role) {
  const margin = 3 / view.scale; // so that the line does not hide the cell's edge
  const labels = [];
  for (const cell of cells.values()) {
    const colour = COLOURS[role(cell)];
    const isInvolved = role(cell) !== "other";
    const wider = { ...cell, width: cell.width + margin, height: cell.height + margin };
    paintCell(context, view, wider, { colour, halo: isInvolved });
    if (isInvolved) labels[role(cell) === "named" ? "push" : "unshift"]({ cell, colour });
  }
  paintLabels(context, view, labels);
}
