// The annotation page: drawing shapes, and dragging them into place at key frames.

import { $, complain } from "./api.js";
import { BOX, CLICK, KEY, UNPLACED, local } from "./cells.js";
import { Player } from "./player.js";

const [HANDLE_PX, ROUNDNESS, LEAST_PX] = [4, 0.7, 2];
const player = new Player();
const tool = () => document.querySelector("[name=tool]:checked").value;

/** Each is a place on the cell's outline, in halves of its width and its height. */
function handles(cell) {
  const sides = [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ];
  const places =
    cell.flags & CLICK
      ? []
      : cell.flags & BOX
        ? [
            [1, 1],
            [1, -1],
            [-1, 1],
            [-1, -1],
          ]
        : sides;
  const [cos, sin] = [Math.cos(cell.angle), Math.sin(cell.angle)];
  return places.map(([u, v]) => {
    const [a, b] = [(u * cell.width) / 2, (v * cell.height) / 2];
    return { u, v, x: cell.x + a * cos - b * sin, y: cell.y + a * sin + b * cos };
  });
}

const between = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
const box = (a, b) => ({ ...between(a, b), width: Math.abs(a.x - b.x), height: Math.abs(a.y - b.y), angle: 0 });
const axis = (a, b) => ({
  ...between(a, b),
  width: Math.hypot(b.x - a.x, b.y - a.y),
  angle: Math.atan2(b.y - a.y, b.x - a.x),
});

/** A corner or an end of the axis moves while the opposite one stays. An ellipse's sides move together. */
function reshaped(cell, handle, point) {
  const opposite = { x: 2 * cell.x - handle.x, y: 2 * cell.y - handle.y };
  if (cell.flags & BOX) return box(opposite, point);
  return handle.u ? axis(opposite, point) : { height: 2 * Math.abs(local(cell, point)[1]) };
}

async function save(what, cell) {
  const shape = { y_px: cell.y, x_px: cell.x, angle_rad: cell.angle % Math.PI };
  await player.edit({
    ...what,
    ...shape,
    frame: cell.frame,
    width_px: Math.max(cell.width, 1),
    height_px: Math.max(cell.height, 1),
  });
  if (player.dragged === cell) player.dragged = null;
  player.paint();
}

function drag(cell, shapeAt, what, onClick = () => {}) {
  const move = (point) => (
    (player.dragged = { ...cell, flags: (cell.flags & ~UNPLACED) | KEY, ...shapeAt(point) }),
    player.paint()
  );
  const drop = (point, moved) => {
    if (!moved) return onClick();
    move(point);
    if (Math.min(player.dragged.width, player.dragged.height) >= LEAST_PX) return save(what, player.dragged);
    player.dragged = null;
    player.paint();
  };
  return { move, drop };
}

player.stage.onPress = (start, event) => {
  if (!player.state) return null;
  const chosen = event.shiftKey ? null : player.cells.get(player.selected);
  const near = (handle) =>
    Math.hypot(handle.x - start.x, handle.y - start.y) * player.stage.view.scale <= 1.6 * HANDLE_PX;
  const handle = chosen && handles(chosen).find(near);
  if (handle) return drag(chosen, (point) => reshaped(chosen, handle, point), { do: "place", track: chosen.id });
  const cell = event.shiftKey ? null : player.cellAt(start, 0);
  if (cell) {
    const next = player.cellAt(start);
    player.select(cell.id);
    const moved = ({ x, y }) => ({ x: cell.x + x - start.x, y: cell.y + y - start.y });
    return drag(cell, moved, { do: "place", track: cell.id }, () => player.select(next.id));
  }
  const [kind, size] = [tool(), player.state.diameter];
  const fresh = {
    frame: player.shown.frame,
    ...start,
    width: size,
    height: size,
    angle: 0,
    flags: { box: BOX, click: CLICK }[kind] ?? 0,
  };
  const shapeAt = {
    box: (point) => box(start, point),
    ellipse: (point) => ({ ...axis(start, point), height: ROUNDNESS * axis(start, point).width }),
    click: (point) => point,
  };
  const what = { do: "draw", kind };
  return drag(fresh, shapeAt[kind], what, () => (kind === "click" ? save(what, fresh) : player.select(0)));
};

player.onPaint = (chosen) => {
  const { context, view } = player.stage;
  context.fillStyle = "#ffe45c";
  for (const { x, y } of chosen ? handles(chosen) : []) {
    context.fillRect(
      (x - view.x) * view.scale - HANDLE_PX,
      (y - view.y) * view.scale - HANDLE_PX,
      2 * HANDLE_PX,
      2 * HANDLE_PX,
    );
  }
  const unplaced = [...player.cells.values()].filter((cell) => cell.flags & UNPLACED).length;
  const { annotated, unfinished } = player.state;
  const here = unfinished.includes(player.shown.frame);
  const left = unfinished.length
    ? ` · ${here ? "this frame does not count" : `from frame ${unfinished[0]}, some do not count`}: ${annotated - unfinished.length} of ${annotated} are complete`
    : "";
  $("count").classList.toggle("unfinished", unfinished.length > 0);
  $("count").textContent =
    `In this frame: ${player.cells.size - unplaced} placed${unplaced ? `, ${unplaced} not placed yet` : ""}${left}`;
};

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

player.onSaving = showWhetherSaved;
player.onState = async (old) => {
  if (!old) document.querySelector(`[name=tool][value=${sessionStorage.tool ?? player.state.tool}]`).checked = true;
  if (player.state.trouble) complain(new Error(player.state.trouble));
  showWhetherSaved();
};

// Keys act on the frame that was stepped to, even if its picture is still on the way.
for (const id of ["key", "remove-key", "split", "move-division", "end"]) {
  $(id).onclick = () => player.edit({ do: id.replace("-", "_"), track: player.selected, frame: player.frame });
}
for (const id of ["key-all", "complete"]) {
  $(id).onclick = () => player.edit({ do: id.replace("-", "_"), frame: player.frame });
}
$("tools").onchange = () => (sessionStorage.tool = tool());
$("delete").onclick = () => player.edit({ do: "delete", track: player.selected });
addEventListener("keydown", (event) => event.key === "Escape" && player.select(0));
player.start();
