// The canvas that shows the movie: its zoom, its pan, and what the pointer does on it.

import { clamp } from "./api.js";
import { onCanvas } from "./paint.js";

const LEAST_SCALE = 0.01;
const MOST_SCALE = 40;
const DRAG_PX = 2;

/** The movie's canvas. Points are in the image's pixels unless a name says otherwise. */
export class Stage {
  view = { x: 0, y: 0, scale: 1 };
  /** The bounds that the view was fitted to, or null once it has been moved. */
  fittedBounds = null;
  /** Is given the image point and the event of a press. It may return a drag: {move(point), drop(point, moved)}. */
  onPress = () => null;
  onClick = () => {};
  /** Is given the image point under the pointer, or null once that has left. */
  onPointer = () => {};

  /** `onView` is called whenever the view or the canvas's size changes. */
  constructor(canvas, onView) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false });
    this.onView = onView;
    new ResizeObserver(() => this.#resized()).observe(canvas);
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.onPointer(this.pointOf(event)));
    canvas.addEventListener("pointerleave", () => this.onPointer(null));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const factor = Math.exp(-clamp(event.deltaY / 200, -0.3, 0.3));
      this.zoom(factor, [event.offsetX, event.offsetY]);
    });
  }

  /** The canvas's width and height on the page. */
  size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  /** The image point of a pointer's event. */
  pointOf(event) {
    const corner = this.canvas.getBoundingClientRect();
    const { x, y, scale } = this.view;
    return { x: x + (event.clientX - corner.left) / scale, y: y + (event.clientY - corner.top) / scale };
  }

  /** The image point in the middle of the canvas. */
  middle() {
    const { x, y, scale } = this.view;
    const [width, height] = this.size();
    return { x: x + width / 2 / scale, y: y + height / 2 / scale };
  }

  /** Shows all of [left, top, right, bottom], and goes on doing so if the canvas is resized. */
  fit(bounds) {
    const [left, top, right, bottom] = bounds;
    const [width, height] = this.size();
    const middle = { x: (left + right - 1) / 2, y: (top + bottom - 1) / 2 };
    this.centre(middle, Math.min(width / (right - left), height / (bottom - top)));
    this.fittedBounds = bounds;
  }

  /** Puts a point in the middle. */
  centre({ x, y }, scale = this.view.scale) {
    const [width, height] = this.size();
    this.#setView({ x: x - width / 2 / scale, y: y - height / 2 / scale, scale });
  }

  /** Puts a point in the middle, unless it can be seen already. */
  reveal(point) {
    const [width, height] = this.size();
    const { x, y } = onCanvas(this.view, point);
    if (x < 0 || y < 0 || x > width || y > height) this.centre(point);
  }

  /** Zooms around a place on the canvas, and by default around its middle. */
  zoom(factor, [canvasX, canvasY] = this.size().map((side) => side / 2)) {
    const { x, y, scale: oldScale } = this.view;
    const scale = clamp(oldScale * factor, LEAST_SCALE, MOST_SCALE);
    this.#setView({ x: x + canvasX / oldScale - canvasX / scale, y: y + canvasY / oldScale - canvasY / scale, scale });
  }

  #resized() {
    [this.canvas.width, this.canvas.height] = this.size().map((side) => Math.round(side * devicePixelRatio));
    if (this.fittedBounds) this.fit(this.fittedBounds);
    else this.onView();
  }

  #setView(view) {
    this.view = view;
    this.fittedBounds = null;
    this.canvas.dataset.view = JSON.stringify(view);
    this.onView();
  }

  /** Follows a press until it is released: as the page's own drag, as a pan, or as a click. */
  #press(down) {
    const { view } = this;
    const start = this.pointOf(down);
    const isMainButton = down.button === 0;
    const drag = isMainButton ? this.onPress(start, down) : null;
    const released = new AbortController();
    const listen = (name, handler) => this.canvas.addEventListener(name, handler, { signal: released.signal });
    let hasMoved = false;
    this.canvas.setPointerCapture(down.pointerId);
    listen("pointermove", (event) => {
      const dx = event.clientX - down.clientX;
      const dy = event.clientY - down.clientY;
      hasMoved ||= Math.hypot(dx, dy) > DRAG_PX;
      if (!hasMoved) return;
      if (drag) drag.move(this.pointOf(event));
      else this.#setView({ ...view, x: view.x - dx / view.scale, y: view.y - dy / view.scale });
    });
    listen("pointerup", (event) => {
      if (drag) drag.drop(this.pointOf(event), hasMoved);
      else if (!hasMoved && isMainButton) this.onClick(start);
    });
    listen("lostpointercapture", () => released.abort());
  }
}
