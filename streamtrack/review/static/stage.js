// The canvas that shows the movie: its zoom, its pan, and what the pointer does on it.

export class Stage {
  view = { x: 0, y: 0, scale: 1 };
  /** Is given the image point and the event of a press. It may return a drag: {move(point), drop(point, moved)}. */
  onPress = () => null;
  onClick = () => {};
  /** Is given the image point under the pointer, or null once that has left. */
  onPointer = () => {};

  constructor(canvas, onView) {
    Object.assign(this, { canvas, onView, context: canvas.getContext("2d", { alpha: false }) });
    new ResizeObserver(() => {
      [canvas.width, canvas.height] = this.size().map((side) => Math.round(side * devicePixelRatio));
      this.whole ? this.fit(this.whole) : onView();
    }).observe(canvas);
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.onPointer(this.pointOf(event)));
    canvas.addEventListener("pointerleave", () => this.onPointer(null));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 200, 0.3)), [
        event.offsetX,
        event.offsetY,
      ]);
    });
  }

  size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  pointOf(event) {
    const corner = this.canvas.getBoundingClientRect();
    const { x, y, scale } = this.view;
    return { x: x + (event.clientX - corner.left) / scale, y: y + (event.clientY - corner.top) / scale };
  }

  fit(bounds) {
    const [left, top, right, bottom] = bounds;
    const [width, height] = this.size();
    this.centre(
      { x: (left + right - 1) / 2, y: (top + bottom - 1) / 2 },
      Math.min(width / (right - left), height / (bottom - top)),
    );
    this.whole = bounds;
  }

  centre({ x, y }, scale = this.view.scale) {
    const [width, height] = this.size();
    this.#look({ x: x - width / 2 / scale, y: y - height / 2 / scale, scale });
  }

  reveal(point) {
    const inside = this.size().every((side, k) => {
      const at = (point["xy"[k]] - this.view["xy"[k]]) * this.view.scale;
      return at >= 0 && at <= side;
    });
    if (!inside) this.centre(point);
  }

  zoom(factor, [u, v] = this.size().map((side) => side / 2)) {
    const { x, y, scale: old } = this.view;
    const scale = Math.min(Math.max(old * factor, 0.01), 40);
    this.#look({ x: x + u / old - u / scale, y: y + v / old - v / scale, scale });
  }

  #look(view) {
    [this.view, this.whole] = [view, null];
    this.canvas.dataset.view = JSON.stringify(view);
    this.onView();
  }

  #press(down) {
    const [view, start, done] = [this.view, this.pointOf(down), new AbortController()];
    const drag = down.button === 0 ? this.onPress(start, down) : null;
    let moved = false;
    this.canvas.setPointerCapture(down.pointerId);
    const listen = (name, handler) => this.canvas.addEventListener(name, handler, { signal: done.signal });
    listen("pointermove", (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      if (!(moved ||= Math.hypot(dx, dy) > 2)) return;
      if (drag) drag.move(this.pointOf(event));
      else this.#look({ ...view, x: view.x - dx / view.scale, y: view.y - dy / view.scale });
    });
    listen("pointerup", (event) => {
      if (drag) drag.drop(this.pointOf(event), moved);
      else if (!moved && down.button === 0) this.onClick(start);
    });
    listen("lostpointercapture", () => done.abort());
  }
}
