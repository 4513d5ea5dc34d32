// The lineage tree: time runs to the right, and a mother lies between her daughters.

import { colourOf } from "./paint.js";

const [ROW, MARGIN] = [15, 8];

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

export class Tree {
  #place = () => 0;
  #now = shape("line", { class: "now", y1: 0, y2: "100%" });

  /** `onPick` is given a track and a frame. */
  constructor(svg, onPick) {
    Object.assign(this, { svg, onPick });
  }

  /** `rows` are [id, parent, first frame, last frame]. */
  show(rows, selected, { first: origin, newest, frontier }) {
    const perFrame = (this.svg.clientWidth - 2 * MARGIN) / (newest + 1 - origin);
    const x = (this.#place = (frame) => MARGIN + (frame - origin) * perFrame);
    const children = Map.groupBy(rows, ([, parent]) => parent);
    const parts = [];
    let line = 1;
    const lay = ([id, , first, last]) => {
      const below = (children.get(id) ?? []).map(lay);
      const y = below.length ? (below[0] + below.at(-1)) / 2 : ROW * line++;
      const [start, middle, end] = [x(first), x(Math.min(Math.max(first, frontier + 1), last + 1)), x(last + 1)];
      const target = shape("rect", {
        x: start,
        y: y - ROW / 2,
        width: Math.max(end - start, 4),
        height: ROW,
        "data-track": id,
      });
      target.classList.toggle("selected", id === selected);
      target.append(shape("title", {}, `Track ${id}, frames ${first} to ${last}`));
      target.onclick = (event) => {
        const frame = origin + Math.floor((event.clientX - this.svg.getBoundingClientRect().left - MARGIN) / perFrame);
        this.onPick(id, Math.min(Math.max(frame, first), last));
      };
      parts.push(shape("line", { x1: start, x2: middle, y1: y, y2: y, stroke: colourOf(id) }));
      if (end > middle) parts.push(shape("line", { class: "provisional", x1: middle, x2: end, y1: y, y2: y }));
      if (below.length) parts.push(shape("line", { class: "fork", x1: end, x2: end, y1: below[0], y2: below.at(-1) }));
      if (end - start > 7 * String(id).length) parts.push(shape("text", { x: start + 3, y: y - 3 }, id));
      parts.push(target);
      return y;
    };
    const size = ([id]) => (children.get(id) ?? []).reduce((sum, child) => sum + size(child), 1);
    const roots = (children.get(0) ?? []).sort((a, b) => size(b) - size(a) || b[3] - b[2] - (a[3] - a[2]));
    for (const root of roots) (lay(root), (line += 0.4));
    this.svg.setAttribute("height", ROW * line);
    this.svg.replaceChildren(...parts, this.#now);
    if (selected !== this.selected) this.svg.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
    this.selected = selected;
  }

  mark(frame) {
    for (const end of ["x1", "x2"]) this.#now.setAttribute(end, this.#place(frame + 0.5));
  }
}
