// The lineage tree: time runs to the right, and a mother lies between her daughters.

import { clamp } from "./api.js";
import { colourOf } from "./paint.js";

const ROW_PX = 15;
const MARGIN_PX = 8;
const DIGIT_PX = 7;
const LEAST_FRAMES = 10;
const ROWS_BETWEEN_LINEAGES = 0.4;

function svgElement(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** Draws lineages into an SVG element. */
export class Tree {
  #selected = 0;
  #firstFrame = 0;
  #pxPerFrame = 0;
  #nowLine = svgElement("line", { class: "now", y1: 0, y2: "100%" });

  /** `onPick` is given the track and the frame that are clicked. */
  constructor(svg, onPick) {
    this.svg = svg;
    this.onPick = onPick;
  }

  /** Draws tracks, the largest lineage first. `rows` are [id, parent, first frame, last frame]. */
  show(rows, selected, state) {
    const tracks = rows.map(([id, parent, first, last]) => ({ id, parent, first, last }));
    // The axis spans only these tracks, or a lineage would be a sliver in a long movie.
    this.#firstFrame = Math.min(state.newest, ...tracks.map((track) => track.first));
    const lastFrame = Math.max(this.#firstFrame + LEAST_FRAMES - 1, ...tracks.map((track) => track.last));
    this.#pxPerFrame = (this.svg.clientWidth - 2 * MARGIN_PX) / (lastFrame + 1 - this.#firstFrame);
    const byParent = Map.groupBy(tracks, (track) => track.parent);
    const daughtersOf = (id) => byParent.get(id) ?? [];
    const sizeOf = (track) => daughtersOf(track.id).reduce((sum, daughter) => sum + sizeOf(daughter), 1);
    const lengthOf = (track) => track.last - track.first;
    const shapes = [];
    let nextRow = 1;

    /** Draws a track with its descendants, and returns its height. */
    const draw = (track) => {
      const daughterYs = daughtersOf(track.id).map(draw);
      const y = daughterYs.length ? (daughterYs[0] + daughterYs.at(-1)) / 2 : ROW_PX * nextRow++;
      shapes.push(...this.#linesOf(track, y, daughterYs, state.frontier), this.#targetOf(track, y, selected));
      return y;
    };

    const roots = daughtersOf(0).sort((a, b) => sizeOf(b) - sizeOf(a) || lengthOf(b) - lengthOf(a));
    for (const root of roots) {
      draw(root);
      nextRow += ROWS_BETWEEN_LINEAGES;
    }
    this.svg.setAttribute("height", ROW_PX * nextRow);
    this.svg.replaceChildren(...shapes, this.#nowLine);
    if (selected !== this.#selected) this.svg.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
    this.#selected = selected;
  }

  /** Moves the line that shows the present frame. */
  markFrame(frame) {
    for (const end of ["x1", "x2"]) this.#nowLine.setAttribute(end, this.#xOf(frame + 0.5));
  }

  #xOf(frame) {
    return MARGIN_PX + (frame - this.#firstFrame) * this.#pxPerFrame;
  }

  /** A track's committed part, its provisional part, the fork to its daughters, and its id if that fits. */
  #linesOf({ id, first, last }, y, daughterYs, frontier) {
    const start = this.#xOf(first);
    const committedEnd = this.#xOf(clamp(frontier + 1, first, last + 1));
    const end = this.#xOf(last + 1);
    const lines = [svgElement("line", { x1: start, x2: committedEnd, y1: y, y2: y, stroke: colourOf(id) })];
    if (end > committedEnd) {
      lines.push(svgElement("line", { class: "provisional", x1: committedEnd, x2: end, y1: y, y2: y }));
    }
    if (daughterYs.length) {
      lines.push(svgElement("line", { class: "fork", x1: end, x2: end, y1: daughterYs[0], y2: daughterYs.at(-1) }));
    }
    if (end - start > DIGIT_PX * String(id).length) lines.push(svgElement("text", { x: start + 3, y: y - 3 }, id));
    return lines;
  }

  /** The area in which a track is clicked. */
  #targetOf({ id, first, last }, y, selected) {
    const x = this.#xOf(first);
    const width = Math.max(this.#xOf(last + 1) - x, 4);
    const target = svgElement("rect", { x, y: y - ROW_PX / 2, width, height: ROW_PX, "data-track": id });
    target.classList.toggle("selected", id === selected);
    target.append(svgElement("title", {}, `Track ${id}, frames ${first} to ${last}`));
    target.onclick = (event) => {
      const offsetPx = event.clientX - this.svg.getBoundingClientRect().left - MARGIN_PX;
      this.onPick(id, clamp(this.#firstFrame + Math.floor(offsetPx / this.#pxPerFrame), first, last));
    };
    return target;
  }
}
