// The review page: corrections by key and click.

import { $, complain } from "./api.js";
import { ESTIMATED } from "./cells.js";
import { Player } from "./player.js";
import { Queue } from "./queue.js";

const player = new Player();
const queue = new Queue(player);
const select = player.stage.onClick;

/** Shows a hint until the next click or Escape. `take` returns something if it could use the click. */
function awaitClick(hint, take) {
  Object.assign($("hint"), { textContent: `${hint} Esc cancels.`, hidden: false });
  player.stage.onClick = (point) => {
    stopWaiting();
    if (!take(point, player.cellAt(point))) complain(new Error("There is no cell there, so nothing was changed."));
  };
}

function stopWaiting() {
  $("hint").hidden = true;
  player.stage.onClick = select;
}

$("cut").onclick = () => player.edit({ do: "cut", track: player.selected, frame: player.frame });
$("remove-parent").onclick = () => player.edit({ do: "remove_parent", track: player.selected });
$("delete").onclick = () => player.edit({ do: "delete", track: player.selected });

$("join").onclick = () => {
  const own = { id: player.selected, frame: player.frame };
  awaitClick(`Go to another frame, and click the cell that is also track ${own.id}.`, (_, cell) => {
    if (!cell) return false;
    const [early, late] = cell.frame < own.frame ? [cell, own] : [own, cell];
    return player.edit({
      do: "join",
      track: early.id,
      later: late.id,
      frame: late.frame > early.frame ? late.frame : null,
    });
  });
};

$("set-parent").onclick = () => {
  const track = player.selected;
  awaitClick(
    `Click the mother of track ${track}, in any frame.`,
    (_, cell) => cell && player.edit({ do: "set_parent", track, parent: cell.id }),
  );
};

$("add").onclick = () => {
  const cell = player.cells.get(player.selected);
  const track = cell && !(cell.flags & ESTIMATED) ? null : player.selected || null;
  awaitClick(
    `Click the middle of the missed cell. It ${track ? `joins track ${track}` : "becomes a new track"}.`,
    ({ x, y }) => player.edit({ do: "add", frame: player.shown.frame, y_px: y, x_px: x, track }),
  );
};

addEventListener("keydown", (event) => event.key === "Escape" && ($("hint").hidden ? player.select(0) : stopWaiting()));
for (const id of ["channel", "black", "white"]) $(id).addEventListener("change", () => player.load().then(queue.show));
player.onState = (old) => (old || stopWaiting(), queue.refresh());
player.start();
