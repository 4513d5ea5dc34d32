// The review page: corrections by key and click.

import { $, showError } from "./api.js";
import { ESTIMATED } from "./cells.js";
import { Clicks } from "./clicks.js";
import { showOverview } from "./overview.js";
import { paintCross } from "./paint.js";
import { Player } from "./player.js";
import { Queue } from "./queue.js";

const TRACE_HINTS = [
  "Click the cell before the mistake, in the strip or the movie. Click a mother in her last frame.",
  "Click the same cell after the mistake, or one daughter in her first frame.",
  "Press Enter if that is the same cell, or click the other daughter.",
];

const player = new Player();
const clicks = new Clicks(player);
const queue = new Queue(player, clicks);

/** Waits for one click, and sends the edit that `editOf` makes of it. */
function editAtPoint(hint, editOf) {
  clicks.wait(hint, (click) => {
    clicks.stop();
    player.edit(editOf(click));
  });
}

/** Waits for a click on a cell, and sends the edit that `editOf` makes of that cell. */
function editAtCell(hint, editOf) {
  clicks.wait(hint, ({ cell }) => {
    if (!cell) return showError(new Error("There is no cell there. Click one, or press Esc."));
    clicks.stop();
    player.edit(editOf(cell));
  });
}

$("cut").onclick = () => player.editSelected({ do: "cut", frame: player.frame });
$("remove-parent").onclick = () => player.editSelected({ do: "remove_parent", undo_division: true });
$("delete").onclick = () => player.editSelected({ do: "delete", undo_division: true });
$("move-division").onclick = () => player.editSelected({ do: "move_division", frame: player.frame });
$("died").onclick = () => player.editSelected({ do: "set_end", reason: "died", frame: player.frame });

$("join").onclick = () => {
  const selected = { id: player.selected, frame: player.frame };
  editAtCell(`Go to another frame, and click the cell that is also track ${selected.id}.`, (cell) => {
    const [earlier, later] = cell.frame < selected.frame ? [cell, selected] : [selected, cell];
    return { do: "join", track: earlier.id, later: later.id, frame: later.frame > earlier.frame ? later.frame : null };
  });
};

$("set-parent").onclick = () => {
  const track = player.selected;
  const hint = `Click the mother of track ${track}, in any frame.`;
  editAtCell(hint, (cell) => ({ do: "set_parent", track, parent: cell.id }));
};

$("swap").onclick = () => {
  const track = player.selected;
  const hint = `In the first frame where they are confused, click the cell that track ${track} was swapped with.`;
  editAtCell(hint, (cell) => ({ do: "swap", track, other: cell.id, frame: cell.frame }));
};

$("split").onclick = () => {
  const { selected: track, frame: keyFrame } = player;
  const hint = `Click one of the two cells in track ${track}. To choose the frames yourself, go to the last one first.`;
  editAtPoint(hint, ({ frame, point }) => {
    const until = frame === keyFrame ? null : keyFrame;
    return { do: "split", track, frame, until, y_px: point.y, x_px: point.x };
  });
};

$("merge").onclick = () => {
  const { selected: track, frame } = player;
  const hint = `Click the other piece of track ${track}. To merge several frames, go to the last of them first.`;
  editAtCell(hint, (cell) => ({ do: "merge", track, other: cell.id, frame, until: cell.frame }));
};

$("add").onclick = () => {
  const selected = player.selected;
  const hint = "Click the middle of the missed cell. It joins the selected track if that is missing nearby.";
  clicks.wait(hint, async ({ frame, plane, point }) => {
    clicks.stop();
    const [cells] = await player.cellCache.between(frame, frame);
    const isMissing = selected && (!cells.has(selected) || cells.get(selected).flags & ESTIMATED);
    const place = { frame, z_px: plane, y_px: point.y, x_px: point.x };
    player.edit({ do: "add", ...place, track: isMissing ? selected : null });
  });
};

/** The clicks of the trace that is being made, each as {frame, point, plane}. */
let traced = [];

function sendTrace() {
  const places = traced.map(({ frame, plane, point: { y, x } }) => {
    return plane === null ? [frame, y, x] : [frame, plane, y, x];
  });
  clicks.stop();
  return queue.send({ do: "trace", places });
}

$("trace").onclick = () => {
  const addClick = (click) => {
    traced.push(click);
    if (traced.length === TRACE_HINTS.length) return sendTrace();
    clicks.setHint(TRACE_HINTS[traced.length]);
    player.paint();
  };
  const forget = () => {
    traced = [];
    player.paint();
    queue.show();
  };
  clicks.wait(TRACE_HINTS[0], addClick, forget);
};

$("trace-asked").onclick = $("trace").onclick;

player.onPaint = () => {
  const { context, view } = player.stage;
  for (const { frame, point } of traced) {
    if (frame === player.shown.frame) paintCross(context, view, point);
  }
};

addEventListener("keydown", (event) => {
  if (event.target.closest("dialog, [type=search]")) return;
  if (event.key === "Enter" && traced.length === 2) {
    event.preventDefault(); // or it would also press the button that has the focus
    sendTrace();
  }
  if (event.key === "Escape") {
    if (clicks.isWaiting) clicks.stop();
    else player.select(0);
  }
});

$("show-overview").onclick = () => showOverview((position) => player.goTo({ position }));

for (const id of ["channel", "black", "white", "plane"]) {
  $(id).addEventListener("change", () => player.load().then(queue.show));
}

player.onState = (oldState) => {
  const isAnotherPosition = !oldState;
  if (isAnotherPosition) {
    queue.reset();
    clicks.stop();
  }
  return queue.refresh();
};
player.start();
