// The annotation page: drawing shapes, and dragging them into place at key frames.

import { $, showError } from "./api.js";
import { BOX, CLICK, KEY, UNPLACED } from "./cells.js";
import { SELECTED_COLOUR, onCanvas } from "./paint.js";
import { Player } from "./player.js";
import { axisBetween, boxBetween, handlesOf, reshaped } from "./shapes.js";

const HANDLE_PX = 4;
const HANDLE_REACH_PX = 6.4;
const NEW_ELLIPSE_ROUNDNESS = 0.7;
const LEAST_SIDE_PX = 2;
const TOOL_FLAGS = { box: BOX, ellipse: 0, click: CLICK };

const player = new Player();
const chosenTool = () => document.querySelector("[name=tool]:checked").value;

/** Sends an edit with a cell's shape, and stops showing that as dragged once it has been answered. */
async function save(edit, cell) {
  await player.edit({
    ...edit,
    frame: cell.frame,
    y_px: cell.y,
    x_px: cell.x,
    width_px: Math.max(cell.width, 1),
    height_px: Math.max(cell.height, 1),
    angle_rad: cell.angle % Math.PI,
  });
  if (player.dragged === cell) player.dragged = null;
  player.paint();
}

/** A drag for the stage. `shapeAt` gives what changes in the cell for each point, and `edit` is sent on release. */
function dragOf(cell, shapeAt, edit, onClick = () => {}) {
  const move = (point) => {
    player.dragged = { ...cell, flags: (cell.flags & ~UNPLACED) | KEY, ...shapeAt(point) };
    player.paint();
  };
  const drop = (point, hasMoved) => {
    if (!hasMoved) return onClick();
    move(point);
    if (Math.min(player.dragged.width, player.dragged.height) >= LEAST_SIDE_PX) return save(edit, player.dragged);
    player.dragged = null;
    player.paint();
  };
  return { move, drop };
}

/** The drag of one of the selected cell's handles, or null if the press is on none. */
function reshapeFrom(start) {
  const cell = player.cells.get(player.selected);
  if (!cell) return null;
  const reach = HANDLE_REACH_PX / player.stage.view.scale;
  const handle = handlesOf(cell).find(({ x, y }) => Math.hypot(x - start.x, y - start.y) <= reach);
  if (!handle) return null;
  return dragOf(cell, (point) => reshaped(cell, handle, point), { do: "place", track: cell.id });
}

/** The drag of a whole cell, or null if the press is on none. */
function moveFrom(start) {
  const cell = player.cellAt(start, 0);
  if (!cell) return null;
  const nextUnderPointer = player.cellAt(start);
  player.select(cell.id);
  const movedTo = ({ x, y }) => ({ x: cell.x + x - start.x, y: cell.y + y - start.y });
  return dragOf(cell, movedTo, { do: "place", track: cell.id }, () => player.select(nextUnderPointer.id));
}

/** The drag that draws a new cell with the chosen tool. */
function drawFrom(start) {
  const kind = chosenTool();
  const size = player.state.diameter;
  const cell = { frame: player.shown.frame, ...start, width: size, height: size, angle: 0, flags: TOOL_FLAGS[kind] };
  const shapeAt = {
    box: (point) => boxBetween(start, point),
    ellipse: (point) => {
      const axis = axisBetween(start, point);
      return { ...axis, height: NEW_ELLIPSE_ROUNDNESS * axis.width };
    },
    click: (point) => point,
  };
  const edit = { do: "draw", kind };
  const onClick = kind === "click" ? () => save(edit, cell) : () => player.select(0);
  return dragOf(cell, shapeAt[kind], edit, onClick);
}

function paintHandles(cell) {
  const { context, view } = player.stage;
  context.fillStyle = SELECTED_COLOUR;
  for (const handle of handlesOf(cell)) {
    const { x, y } = onCanvas(view, handle);
    context.fillRect(x - HANDLE_PX, y - HANDLE_PX, 2 * HANDLE_PX, 2 * HANDLE_PX);
  }
}

/** Says how many cells the frame has, and whether any frames do not count. */
function showCount() {
  const { annotated, unfinished } = player.state;
  const unplaced = [...player.cells.values()].filter((cell) => cell.flags & UNPLACED).length;
  let words = `In this frame: ${player.cells.size - unplaced} placed`;
  if (unplaced) words += `, ${unplaced} not placed yet`;
  if (unfinished.length) {
    const isHere = unfinished.includes(player.shown.frame);
    const which = isHere ? "this frame does not count" : `from frame ${unfinished[0]}, some do not count`;
    words += ` · ${which}: ${annotated - unfinished.length} of ${annotated} are complete`;
  }
  $("count").textContent = words;
  $("count").classList.toggle("unfinished", unfinished.length > 0);
}

function showWhetherSaved() {
  const { copying, trouble } = player.state;
  let words = "Saved";
  if (player.isSaving) words = "Saving…";
  else if (player.lastEditFailed) words = "The last edit was not saved";
  else if (trouble) words = "The folder is not up to date";
  else if (copying) words = `Saved. Copying ${copying} more frames…`;
  $("saved").textContent = words;
  $("saved").classList.toggle("failed", player.lastEditFailed || Boolean(trouble));
}

player.stage.onPress = (start, event) => {
  if (!player.state) return null;
  if (event.shiftKey) return drawFrom(start);
  return reshapeFrom(start) ?? moveFrom(start) ?? drawFrom(start);
};

player.onPaint = (chosen) => {
  if (chosen) paintHandles(chosen);
  showCount();
};

player.onSaving = showWhetherSaved;

player.onState = async (oldState) => {
  if (!oldState) {
    const tool = sessionStorage.tool ?? player.state.tool;
    document.querySelector(`[name=tool][value=${tool}]`).checked = true;
  }
  if (player.state.trouble) showError(new Error(player.state.trouble));
  showWhetherSaved();
};

// Keys act on the frame that was stepped to, even if its picture is still on the way.
for (const id of ["key", "remove-key", "split", "move-division", "end"]) {
  $(id).onclick = () => player.editSelected({ do: id.replace("-", "_"), frame: player.frame });
}
for (const id of ["key-all", "complete"]) {
  $(id).onclick = () => player.edit({ do: id.replace("-", "_"), frame: player.frame });
}
$("delete").onclick = () => player.editSelected({ do: "delete" });
$("tools").onchange = () => (sessionStorage.tool = chosenTool());
addEventListener("keydown", (event) => {
  if (event.key === "Escape") player.select(0);
});
player.start();
