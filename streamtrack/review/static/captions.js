// The words that say which frame is shown, and what is known of the selected cell.

import { UNPLACED } from "./cells.js";

/** A confidence in words. It is rounded down, so that only a certain decision reads as 100%. */
export const sureness = (confidence) => `${Math.floor(100 * confidence)}% sure`;

/** The frame's number, its time, and whether it is provisional or lacks its picture. */
export function frameCaption(state, frame, hasPicture) {
  const parts = [`Frame ${frame} (${state.first}–${state.newest})`];
  if (state.interval_s) parts.push(timeOf(frame, state.interval_s));
  if (frame > state.frontier) parts.push("provisional");
  if (state.channels.length && !hasPicture) parts.push("no picture");
  return parts.join(" · ");
}

/** The selected track, and its cell in the frame that is shown. `cell` is undefined if it has none there. */
export function selectionCaption(track, cell, plane) {
  if (!track) return "Click a cell to select it";
  if (!cell) return `Track ${track}, not in this ${plane === null ? "frame" : "plane"}`;
  const parts = [`Track ${track}`];
  if (cell.flags & UNPLACED) parts.push("not placed here yet");
  if (cell.parent) parts.push(`born from ${cell.parent}`);
  if (cell.confidence < 1) parts.push(`${sureness(cell.confidence)} here`);
  return parts.join(", ");
}

function timeOf(frame, intervalSeconds) {
  const seconds = frame * intervalSeconds;
  if (intervalSeconds < 60) return `${Number(seconds.toFixed(2))} s`;
  const minutes = Math.floor(seconds / 60);
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
