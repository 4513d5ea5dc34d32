// The film strip of a queue item: a few frames around it, with the cells that it is about.

import { element } from "./api.js";
import { SELECTED_COLOUR, paintCell, paintCross, paintLabels, paintPicture } from "./paint.js";

const FRAMES_EACH_SIDE = 3; // as STRIP_FRAMES in fixes.py
const TILE_PX = 124;
const TILE_DIAMETERS = 4.5;
const MIDDLE_SHARE = 0.6; // of a tile, within which the cell that is asked about is kept
const OUTLINE_MARGIN_PX = 3; // so that the line does not hide the cell's edge
const COLOURS = { asked: SELECTED_COLOUR, mother: "#5ac8ff", named: "#ff7ad9", other: "#ffffff55" };

/**
 * One figure for each frame. `named` are the further tracks in the answers.
 * `onClick` is given a click as {frame, plane, point, cells}. If it returns true, the point is marked.
 */
export async function stripOf(player, item, named, onClick) {
  const { state, cellCache, pictures } = player;
  const first = Math.max(state.first, item.frame - FRAMES_EACH_SIDE);
  const frames = await cellCache.between(first, Math.min(item.frame + FRAMES_EACH_SIDE, state.newest));
  const roleOfCell = (cell) => roleOf(cell, item, named);

  async function tileOf(allCells, index) {
    const frame = first + index;
    const involved = [...allCells.values()].filter((cell) => ["asked", "mother"].includes(roleOfCell(cell)));
    const view = viewOf(item, involved, TILE_DIAMETERS * state.diameter);
    const involvedIds = involved.map((cell) => cell.id);
    const plane = state.planes ? ((await player.planeThrough(involvedIds, frame)) ?? player.plane) : null;
    const [picture, cells] = await Promise.all([
      pictures.of(frame, state.bounds, view, [TILE_PX, TILE_PX], { plane, ownContrast: true }).catch(() => null),
      player.cellsInPlane(allCells, frame, plane),
    ]);
    const canvas = element("canvas", { width: TILE_PX, height: TILE_PX });
    const context = canvas.getContext("2d");
    paintPicture(context, view, picture);
    // A named neighbour is labelled only where it is nearest to the question, since labels hide the small picture.
    const innerFrame = frame < item.frame ? frame + 1 : frame - 1;
    const isBesideQuestion = frame === item.frame || innerFrame === item.frame;
    const labelledNearer = isBesideQuestion ? new Map() : frames[innerFrame - first];
    paintCells(context, view, cells, roleOfCell, labelledNearer);
    canvas.dataset.view = JSON.stringify(view);
    canvas.onclick = (event) => {
      const scale = (view.scale * canvas.clientWidth) / TILE_PX;
      const point = { x: view.x + event.offsetX / scale, y: view.y + event.offsetY / scale };
      if (onClick({ frame, plane, point, cells })) paintCross(context, view, point);
    };
    const className = frame === item.frame ? "after" : "";
    const caption = plane === null ? `${frame}` : `${frame}, plane ${plane}`;
    return element("figure", { className }, canvas, element("figcaption", {}, caption));
  }

  return Promise.all(frames.map(tileOf));
}

/** A tile's view. It stands still at the item's place, and moves only as far as it must to keep fast cells in it. */
function viewOf(item, involved, sidePx) {
  const middleOn = (axis, itemPx) => {
    if (!involved.length) return itemPx;
    const offset = involved.reduce((sum, cell) => sum + cell[axis], 0) / involved.length - itemPx;
    return itemPx + Math.sign(offset) * Math.max(0, Math.abs(offset) - (MIDDLE_SHARE * sidePx) / 2);
  };
  const left = middleOn("x", item.x_px) - sidePx / 2;
  const top = middleOn("y", item.y_px) - sidePx / 2;
  return { x: left, y: top, scale: TILE_PX / sidePx };
}

function roleOf(cell, item, named) {
  const mother = item.kind === "division" ? item.parent_id : -1;
  if (cell.id === item.track_id || cell.parent === mother) return "asked";
  if (cell.id === mother) return "mother";
  return named.includes(cell.id) ? "named" : "other";
}

function paintCells(context, view, cells, roleOfCell, labelledNearer) {
  const margin = OUTLINE_MARGIN_PX / view.scale;
  const labels = [];
  for (const cell of cells.values()) {
    const role = roleOfCell(cell);
    const colour = COLOURS[role];
    const wider = { ...cell, width: cell.width + margin, height: cell.height + margin };
    paintCell(context, view, wider, { colour, halo: role !== "other" });
    // The first labels get the free places.
    if (role === "asked" || role === "mother") labels.unshift({ cell, colour });
    if (role === "named" && !labelledNearer?.has(cell.id)) labels.push({ cell, colour });
  }
  paintLabels(context, view, labels);
}
