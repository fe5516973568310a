/* Charts that share an axis, a scale and a zoom, and what mouse, fingers and keys do to them.
 *
 * data.charts: see chart.js.
 * data.apart: they are of different runs, so their clocks say nothing of each other. */
/* global Chart, add, addButton, addHints, unitFor */
/* exported drawTimeline */

const HEADROOM = 1.14; /* above the highest curve, for the marks' labels */
const LEAST_DRAG = 6; /* pixels; a finger reads as far to each side */
const KEY_STRETCHES = 100; /* an arrow key reads the highest point in the next of these */
const NARROWEST = 1e-9; /* of the whole axis; doubles cannot place much less */

class Timeline {
  constructor(figure, data) {
    const isTimed = data.charts.every(chart => chart.axis === "seconds");
    figure.classList.toggle("several", data.charts.length > 1);
    const tools = add(figure, "div", "tools");
    this.charts = data.charts.map(chart => new Chart(figure, chart));
    this.apart = data.apart;
    this.axisTexts = {time: x => isTimed ? `${x} s` : x};
    if (this.charts.every(chart => chart.events)) this.axisTexts.events = x => x;
    if (this.axisTexts.events && !isTimed) delete this.axisTexts.time;
    if (this.charts.every(chart => chart.events && chart.steps)) {
      this.axisTexts.steps = x => x >= 1 ? `step ${x}` : "";
    }
    for (const chart of this.charts) {
      chart.addReadout(() => this.show(...this.window));
      this.listen(chart);
    }
    this.addAxisChoice(tools);
    const best = ["steps", "events"].find(axis => this.apart && this.axisTexts[axis]);
    this.setAxis(best || Object.keys(this.axisTexts)[0]);
    this.addZooms(tools);
    addHints(figure, {
      mouse: "Drag to zoom, shift-drag to pan, double-click to see all.",
      touch: "Tap to read, pinch to zoom, swipe sideways to pan.",
      keys: "Keys: ← → read, + − zoom, shift ← → pan, 0 shows all.",
    });
  }

  addAxisChoice(tools) {
    const axes = Object.keys(this.axisTexts);
    const choice = axes.length > 1 ? add(tools, "span", "choice", "Axis") : null;
    this.axisButtons = (choice ? axes : []).map(axis => Object.assign(
      addButton(choice, axis, () => this.setAxis(axis)), {value: axis}));
  }

  addZooms(tools) {
    const zooms = add(tools, "span", "choice zooms", "Zoom");
    const fullest = this.charts.reduce((a, b) =>
      b.lines[0].bytes[b.peak] > a.lines[0].bytes[a.peak] ? b : a);
    const traced = () => this.extent(chart => chart.traced);
    const [first, last] = fullest.traced.map(point => fullest.times[point]);
    if (fullest.parts.length && last - first < 0.8 * (fullest.times.at(-1) - fullest.times[0])) {
      addButton(zooms, "PyTorch's trace", () => this.show(...traced()));
    }
    addButton(zooms, fullest.aroundPeak().isStep ? "fullest step" : "peak", () => {
      const {from, to} = fullest.aroundPeak();
      this.show(from, to);
    });
    addButton(zooms, "+", () => this.zoom(0.5)).ariaLabel = "zoom in";
    addButton(zooms, "−", () => this.zoom(2)).ariaLabel = "zoom out";
    addButton(zooms, "all", () => this.show(...this.whole));
    this.fullest = fullest;
  }

  extent(pointsOf) {
    const ends = this.charts.flatMap(chart => pointsOf(chart).map(point => chart.x[point]));
    return [Math.min(...ends), Math.max(...ends)];
  }

  setAxis(axis) {
    this.axis = axis;
    for (const button of this.axisButtons) {
      button.setAttribute("aria-pressed", button.value === axis);
    }
    for (const chart of this.charts) chart.setAxis(axis, this.apart);
    const [from, to] = this.extent(chart => chart.range);
    this.whole = [from, to > from ? to : from + 1];
    this.unit = this.unit ||
      unitFor(Math.max(...this.charts.map(chart => chart.topWithin(...this.whole))));
    this.show(...this.whole);
  }

  /* The window never leaves the data, and the scale always starts at 0. */
  show(from, to) {
    const [first, last] = this.whole;
    const width = Math.min(Math.max(to - from, NARROWEST * (last - first)), last - first);
    from = Math.max(first, Math.min(from, last - width));
    this.window = width < last - first ? [from, from + width] : this.whole;
    const top = Math.max(1, ...this.charts.map(chart => chart.topWithin(...this.window)));
    const view = {dateWindow: this.window, valueRange: [0, HEADROOM * top / this.unit.bytes]};
    for (const chart of this.charts) chart.draw(view, this.unit, this.axisTexts[this.axis]);
    this.read(null);
  }

  /* Reads a stretch of the axis, or for null the highest point of each chart in the window. */
  read(stretch) {
    this.stretch = stretch;
    for (const chart of this.charts) {
      const point = chart.pointWithin(...stretch || this.window);
      chart.read(point, stretch ? Math.max(stretch[0], point < 0 ? -Infinity : chart.x[point])
        : undefined);
    }
  }

  /* Where the reader looks: at what was read last, else at the highest point in the window. */
  focus() {
    const chart = this.fullest, point = chart.pointWithin(...this.stretch || this.window);
    const [from, to] = this.stretch || this.window;
    return point < 0 ? (from + to) / 2 : Math.max(from, chart.x[point]);
  }

  zoom(factor, around = this.focus()) {
    this.show(...this.window.map(x => around + (x - around) * factor));
  }

  pan(by) {
    this.show(...this.window.map(x => x + by));
  }

  step(direction) {
    const width = (this.window[1] - this.window[0]) / KEY_STRETCHES;
    const start = this.stretch ? this.stretch[0] + direction * width : this.focus() - width / 2;
    const from = Math.max(this.whole[0], Math.min(start, this.whole[1] - width));
    if (from < this.window[0] || from + width > this.window[1]) this.pan(direction * 10 * width);
    this.read([from, from + width]);
  }

  press(event) {
    const direction = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    const factor = {"+": 0.5, "=": 0.5, "-": 2, "0": Infinity, Escape: Infinity}[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(direction || factor)) return;
    event.preventDefault();
    if (factor === Infinity) this.show(...this.whole);
    else if (factor) this.zoom(factor);
    else if (event.shiftKey) this.pan(direction * (this.window[1] - this.window[0]) / 4);
    else this.step(direction);
  }

  /* The style sheet leaves upward swipes to the browser, which scrolls and cancels the pointer. */
  listen(chart) {
    const area = chart.area, held = new Map(), selection = add(area, "div", "selection");
    const pixelOf = event => event.clientX - area.getBoundingClientRect().left;
    const xAt = pixel => chart.graph.toDataXCoord(pixel);
    const readAt = event => {
      const pixel = Math.floor(pixelOf(event));
      const reach = event.pointerType === "touch" ? LEAST_DRAG : 0;
      this.read([xAt(pixel - reach), xAt(pixel + 1 + reach)]);
    };
    const on = (type, listener) => area.addEventListener(type, listener);

    area.tabIndex = 0;
    area.setAttribute("role", "application");
    area.setAttribute("aria-label", "Chart of memory. Arrow keys read it; plus and minus zoom.");
    on("focus", () => chart.caption.parentNode.setAttribute("aria-live", "polite"));
    on("blur", () => chart.caption.parentNode.removeAttribute("aria-live"));
    on("keydown", event => this.press(event));
    on("dblclick", () => this.show(...this.whole));
    on("pointerdown", event => {
      if (event.button) return;
      held.set(event.pointerId, {start: pixelOf(event), at: pixelOf(event)});
      area.setPointerCapture(event.pointerId);
      readAt(event);
    });
    on("pointermove", event => {
      const pointer = held.get(event.pointerId), pixel = pixelOf(event);
      const other = [...held.values()].find(each => each !== pointer);
      const isTouch = event.pointerType === "touch";
      if (!pointer) return readAt(event);
      if (other) {
        const [before, after] = [pointer.at, pixel].map(at => Math.abs(at - other.at) + LEAST_DRAG);
        this.zoom(before / after, xAt(other.at));
      } else if (event.shiftKey || (isTouch && this.window !== this.whole)) {
        if (Math.abs(pixel - pointer.start) < LEAST_DRAG) return;
        this.pan(xAt(pointer.at) - xAt(pixel));
      } else {
        pointer.selects = !isTouch && Math.abs(pixel - pointer.start) >= LEAST_DRAG;
        selection.style.left = `${Math.min(pixel, pointer.start)}px`;
        selection.style.width = `${pointer.selects ? Math.abs(pixel - pointer.start) : 0}px`;
        readAt(event);
      }
      pointer.at = pixel;
    });
    on("pointerup", event => {
      const {selects, start, at} = held.get(event.pointerId) || {};
      if (selects) this.show(xAt(Math.min(start, at)), xAt(Math.max(start, at)));
    });
    on("pointercancel", () => this.read(null));
    on("lostpointercapture", event => {
      held.delete(event.pointerId);
      selection.style.width = 0;
    });
    on("pointerleave", event => event.pointerType === "touch" || this.read(null));
  }
}

/* Seconds and samples cannot share an axis, so charts that have nothing else stand apart. */
function drawTimeline(figure, data) {
  const kindOf = chart => data.charts.every(each => each.events) || chart.axis;
  const charts = [...new Set(data.charts.map(kindOf))].flatMap(kind => new Timeline(
    figure, {...data, charts: data.charts.filter(chart => kindOf(chart) === kind)}).charts);
  figure.graphs = charts.map(chart => chart.graph);
  return () => charts.forEach(chart => chart.graph.resize());
}
