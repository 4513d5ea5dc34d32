// Corrections that need clicks after their key. The clicks may be in the movie, or in the queue's film strip.

import { $ } from "./api.js";
import { cellsAt } from "./cells.js";

const STRIP_HIT_DIAMETERS = 0.2;

/** Hands clicks to the correction that is waiting for them, if there is one. */
export class Clicks {
  #onClick = null;
  #onFinish = null;

  constructor(player) {
    this.player = player;
    player.stage.onClick = (point) => {
      if (!this.#onClick) return player.selectAt(point);
      this.#onClick({ frame: player.shown.frame, plane: player.plane, point, cell: player.cellAt(point) });
    };
  }

  get isWaiting() {
    return this.#onClick !== null;
  }

  /**
   * Shows a hint, and gives each click to `onClick` as {frame, plane, point, cell}. It may have no cell.
   * That goes on until `stop`, which also calls `onFinish`.
   */
  wait(hint, onClick, onFinish = null) {
    this.stop();
    this.#onClick = onClick;
    this.#onFinish = onFinish;
    this.setHint(hint);
  }

  setHint(hint) {
    $("hint").textContent = `${hint} Esc cancels.`;
    $("hint").hidden = false;
  }

  stop() {
    const onFinish = this.#onFinish;
    this.#onClick = null;
    this.#onFinish = null;
    $("hint").hidden = true;
    onFinish?.();
  }

  /** Takes a click in the film strip. */
  takeFromStrip({ frame, plane, point, cells }) {
    const [cell] = cellsAt(cells, point, STRIP_HIT_DIAMETERS * this.player.state.diameter);
    this.#onClick({ frame, plane, point, cell });
  }
}
