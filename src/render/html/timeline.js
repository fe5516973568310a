/* Memory over time. dygraphs gives the axes, the lines and the zoom; the stack is painted here, as
 * the highest one within each pixel, so that a peak of one event shows at any zoom.
 *
 * data.curves: {name, colour, line, first, values}, each value a change from the one before it.
 * data.strips: {name, marks, points: [[index into data.x, label], ...]}. */
/* global Dygraph, add, unitFor, sizeText, legendEntry */
/* exported drawTimeline */

const PHASE_SHADES = {forward: 0.16, recompute: 0.3, backward: 0.44, optimizer: 0.8};

function unpackCurve(curve, count) {
  const bytes = new Array(count).fill(null);
  let value = 0;
  curve.values.forEach((change, i) => { bytes[curve.first + i] = value += change; });
  return {...curve, bytes};
}

/* The last index whose value is at most `x`; -1 if there is none. */
function lastAtMost(values, x) {
  let low = -1, high = values.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] <= x) low = middle;
    else high = middle;
  }
  return low;
}

class Timeline {
  constructor(figure, data) {
    const curves = data.curves.map(curve => unpackCurve(curve, data.x.length));
    this.data = data;
    this.parts = curves.filter(curve => !curve.line);
    this.totals = data.x.map((_, i) => this.parts.every(part => part.bytes[i] === null)
      ? null : this.parts.reduce((sum, part) => sum + part.bytes[i], 0));
    const known = this.totals.map(total => total !== null || !this.parts.length);
    this.traced = [known.indexOf(true), known.lastIndexOf(true)];
    this.lines = curves.filter(curve => curve.line);
    if (this.parts.length) this.lines.unshift({name: "all categories", bytes: this.totals});
    this.unit = unitFor(Math.max(...this.lines.map(line => line.bytes[this.highest(line.bytes)])));
    this.peak = this.highest(this.lines[0].bytes);

    const tools = add(figure, "div", "tools");
    add(tools, "b", "", data.label);
    add(tools, "span", "hint", "Drag to zoom, shift-drag to pan, double-click to see all.");
    this.addButtons(tools);
    this.area = add(figure, "div", "plot");
    this.strips = data.strips.filter(strip => !strip.marks).map(band => {
      const strip = add(figure, "div", "strip");
      add(strip, "span", "", band.name);
      return {band, track: add(strip, "div"), starts: band.points.map(([point]) => point)};
    });
    this.marks = data.strips.flatMap(strip => strip.marks ? strip.points : []);
    this.addLegend(figure);
    this.graph = this.newGraph();
    this.read(this.peak);
  }

  highest(bytes) {
    return bytes.reduce((best, value, i) => value > bytes[best] ? i : best, 0);
  }

  addButtons(tools) {
    const x = this.data.x;
    const [first, last] = this.traced.map(point => x[point]);
    const views = [];
    if (last > first && last - first < 0.8 * (x[x.length - 1] - x[0])) {
      views.push(["PyTorch's trace", [first, last]]);
    }
    const around = [x[Math.max(0, this.peak - 150)], x[Math.min(x.length - 1, this.peak + 150)]];
    if (x.length > 500) views.push(["Around the peak", around]);
    if (views.length) views.push(["All", null]);
    for (const [name, dateWindow] of views) {
      add(tools, "button", "", name).addEventListener("click", () => {
        this.graph.updateOptions({dateWindow, valueRange: null});
      });
    }
  }

  addLegend(figure) {
    this.caption = add(figure, "div", "reading");
    const legend = add(figure, "div", "legend readings");
    for (const curve of [...this.parts, ...this.lines]) {
      const entry = add(legend, curve.line ? "label" : "span");
      if (curve.line) {
        const box = Object.assign(add(entry, "input"), {type: "checkbox", checked: true});
        box.addEventListener("change", () => {
          this.graph.setVisibility(this.lines.indexOf(curve), box.checked);
        });
      }
      legendEntry(entry, curve.name, curve.colour, curve.line ? "swatch line" : "swatch");
      curve.reading = add(entry, "b");
    }
  }

  newGraph() {
    const x = this.data.x, seconds = this.data.axis === "seconds";
    const rows = x.map((at, i) => [at, ...this.lines.map(
      line => line.bytes[i] === null ? null : line.bytes[i] / this.unit.bytes)]);
    const number = value => String(Number(value.toPrecision(12)));
    return new Dygraph(this.area, rows, {
      labels: ["x", ...this.lines.map((_, i) => `line${i}`)], /* dygraphs takes them for markup */
      colors: this.lines.map(line => line.colour || "#808080"),
      series: this.parts.length ? {line0: {strokeWidth: 0, drawPoints: false}} : {},
      legend: "never",
      stepPlot: true,
      strokeWidth: 1.6,
      drawPoints: x.length < 50,
      pointSize: 2.5,
      includeZero: true,
      xRangePad: 4,
      gridLineColor: "rgba(128, 128, 128, 0.45)",
      axisLineColor: "#808080",
      axisLabelFontSize: 12,
      panEdgeFraction: 0.01,
      axes: {
        x: {drawGrid: false, pixelsPerLabel: 90, axisLabelWidth: 90,
            axisLabelFormatter: value => number(value) + (seconds ? " s" : "")},
        y: {axisLabelWidth: 62, pixelsPerLabel: 44,
            axisLabelFormatter: value => `${number(value)} ${this.unit.name}`},
      },
      underlayCallback: (context, area, graph) => this.paintStack(context, area, graph),
      drawCallback: graph => this.placeLabels(graph),
      highlightCallback: (event, at, points, row) => this.read(row),
      unhighlightCallback: () => this.read(this.peak),
    });
  }

  paintStack(context, area, graph) {
    const x = this.data.x;
    for (let pixel = Math.floor(area.x); this.parts.length && pixel < area.x + area.w; pixel++) {
      const from = graph.toDataXCoord(pixel), last = lastAtMost(x, graph.toDataXCoord(pixel + 1));
      if (last < 0 || from > x[x.length - 1]) continue;
      let best = last, sum = 0, floor = Math.round(graph.toDomYCoord(0));
      for (let i = Math.max(0, lastAtMost(x, from)); i < last; i++) {
        if (this.totals[i] > this.totals[best]) best = i;
      }
      for (const part of this.parts) {
        sum += part.bytes[best];
        const top = Math.round(graph.toDomYCoord(sum / this.unit.bytes));
        context.fillStyle = part.colour;
        context.fillRect(pixel, top, 1.5, floor - top); /* or a scaled page has seams */
        floor = top;
      }
    }
  }

  placeLabels(graph) {
    const area = graph.getArea();
    const pixel = point => graph.toDomXCoord(this.data.x[point]) - area.x;
    for (const strip of this.strips) this.fillStrip(strip, area, pixel);
    this.area.querySelectorAll(".mark").forEach(mark => mark.remove());
    let before = -Infinity, level = 0;
    for (const [point, label] of this.marks) {
      const at = pixel(point);
      if (at < 0 || at > area.w) continue;
      level = at - before < 110 ? level + 1 : 0;
      before = at;
      const mark = add(this.area, "div", /oom/i.test(label) ? "mark alarm" : "mark");
      Object.assign(mark.style, {left: `${area.x + at}px`, height: `${area.y + area.h}px`});
      if (level > 3) continue;
      Object.assign(add(mark, "span", "", label).style,
                    {top: `${level * 17}px`, [at > area.w - 110 ? "right" : "left"]: "3px"});
    }
  }

  fillStrip({band, track}, area, pixel) {
    const end = this.traced[1];
    const spans = band.points.map(([point, label], i) => ({
      label, i,
      from: Math.max(0, pixel(point)),
      to: Math.min(area.w, pixel(i + 1 < band.points.length ? band.points[i + 1][0] : end)),
    })).filter(span => span.to > span.from);
    track.replaceChildren();
    Object.assign(track.style, {left: `${area.x}px`, width: `${area.w}px`});
    if (spans.length > Math.max(1, area.w / 4)) {
      const range = /^\d/.test(spans[0].label)
        ? `${spans[0].label} to ${spans[spans.length - 1].label}: ` : "";
      add(track, "span", "hint", `${range}zoom in to see each`);
      return;
    }
    for (const {label, i, from, to} of spans) {
      const box = add(track, "i", "", to - from > 6.5 * label.length + 2 ? label : "");
      const shade = /^\d/.test(label) ? 0.16 + 0.18 * (i % 2) : PHASE_SHADES[label] || 0.06;
      box.title = `${band.name} ${label}`;
      Object.assign(box.style, {left: `${from}px`, width: `${to - from}px`,
                                background: `rgba(128, 136, 150, ${shade})`});
    }
  }

  /* Puts the figures of one point into the legend. */
  read(point) {
    const at = this.data.x[point];
    const words = [this.data.axis === "seconds" ? `${at.toFixed(3)} s` : `${this.data.axis} ${at}`];
    for (const {band, starts} of this.strips) {
      const entry = band.points[lastAtMost(starts, point)];
      if (entry && (!this.parts.length || this.totals[point] !== null)) {
        words.push(/^\d/.test(entry[1]) ? `${band.name} ${entry[1]}` : entry[1]);
      }
    }
    this.caption.textContent = `At ${point === this.peak ? "the peak, " : ""}${words.join(", ")}` +
      (this.lines.length > 2 ? " (each line as last read):" : ":");
    for (const curve of [...this.parts, ...this.lines]) {
      curve.reading.textContent = sizeText(curve.bytes[point]);
    }
  }
}

function drawTimeline(figure, data) {
  const timeline = new Timeline(figure, data);
  figure.graph = timeline.graph;
  return () => timeline.graph.resize();
}
