// The review page: corrections by key and click.

import { $, complain } from "./api.js";
import { ESTIMATED } from "./cells.js";
import { showOverview } from "./overview.js";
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

$("swap").onclick = () => {
  const track = player.selected;
  awaitClick(
    `In the first frame where they are confused, click the cell that track ${track} was swapped with.`,
    (_, cell) => cell && player.edit({ do: "swap", track, other: cell.id, frame: cell.frame }),
  );
};

$("split").onclick = () => {
  const { selected: track, frame: until } = player;
  awaitClick(
    `Click the middle of one of the two cells in track ${track}. To split several frames, go to the last of them first.`,
    ({ x, y }) => player.edit({ do: "split", track, frame: player.shown.frame, until, y_px: y, x_px: x }),
  );
};

$("merge").onclick = () => {
  const { selected: track, frame } = player;
  awaitClick(
    `Click the other piece of track ${track}. To merge several frames, go to the last of them first.`,
    (_, cell) => cell && player.edit({ do: "merge", track, other: cell.id, frame, until: cell.frame }),
  );
};

$("move-division").onclick = () => player.edit({ do: "move_division", track: player.selected, frame: player.frame });
$("died").onclick = () => player.edit({ do: "set_end", track: player.selected, reason: "died", frame: player.frame });

$("add").onclick = () => {
  const candidate = player.selected;
  awaitClick("Click the middle of the missed cell. It joins the selected track if that is missing nearby.", (point) => {
    const cell = player.cells.get(candidate);
    const isMissing = candidate && (!cell || cell.flags & ESTIMATED);
    const place = { frame: player.shown.frame, z_px: player.plane, y_px: point.y, x_px: point.x };
    return player.edit({ do: "add", ...place, track: isMissing ? candidate : null });
  });
};

$("show-overview").onclick = () => showOverview((position) => player.goTo({ position }));
addEventListener("keydown", (event) => event.key === "Escape" && ($("hint").hidden ? player.select(0) : stopWaiting()));
for (const id of ["channel", "black", "white", "plane"]) {
  $(id).addEventListener("change", () => player.load().then(queue.show));
}

player.onState = (old) => {
  const isAnotherPosition = !old;
  if (isAnotherPosition) {
    stopWaiting();
    queue.reset();
  }
  return queue.refresh();
};
player.start();
