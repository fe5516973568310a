/* One chart of a timeline. dygraphs gives the axes and the lines. The stack is painted here, as the
 * highest one within each pixel, so that a peak of one event shows at any zoom; the readout picks
 * its point the same way, so that it gives the figures of the picture.
 *
 * data.x, data.events: {first, values}: from point `first` on, the change from the point before.
 * data.axis: "seconds", and x is in microseconds; or what x counts instead.
 * data.curves: the same with {name, colour, kind}, which is "part", "line" or "limit". A line from
 *   a log also lists the points of its `readings`.
 * data.strips: {name, marks, last, points: [[point, label], ...]}; a band ends without a label.
 * data.refused: [[point, bytes], ...], the requests that failed. */
/* global Dygraph, add, sizeText, legendEntry, lastAtMost */
/* exported Chart */

const PHASE_SHADES = {forward: 0.16, recompute: 0.3, backward: 0.44, optimizer: 0.8};
const LETTER_WIDTH = 7; /* in pixels, a generous mean for a label's type */
const MARK_LEVELS = 4;
const MOST_REFUSED = 1.3; /* times the highest curve; cuDNN asks for whole GPUs, and does without */

/* The running sums of `values`, from point `first` on; null at the other points. */
function unpack({first, values}, count) {
  const sums = new Array(count).fill(null);
  let sum = 0;
  for (let i = 0; i < values.length; i++) sums[first + i] = sum += values[i];
  return sums;
}

function durationText(seconds) {
  return seconds < 1 ? `${Number((1000 * seconds).toPrecision(2))} ms` : `${seconds.toFixed(1)} s`;
}

class Chart {
  constructor(parent, data) {
    const count = data.x.values.length, isTimed = data.axis === "seconds";
    const curves = data.curves.map(curve => ({...curve, bytes: unpack(curve, count)}));
    this.isTimed = isTimed;
    this.counted = data.axis;
    this.times = unpack(data.x, count).map(x => isTimed ? x / 1e6 : x);
    this.events = data.events && unpack(data.events, count);
    this.parts = curves.filter(curve => curve.kind === "part");
    this.totals = new Array(count).fill(null);
    for (const {first, values, bytes} of this.parts) {
      for (let i = first; i < first + values.length; i++) this.totals[i] += bytes[i];
    }
    this.lines = curves.filter(curve => curve.kind !== "part");
    this.strokes = [...this.lines]; /* what dygraphs draws; it needs one, though that be empty */
    if (!this.strokes.length) this.strokes.push({bytes: this.totals.map(() => null)});
    if (this.parts.length) this.lines.unshift({name: "all categories", bytes: this.totals});
    const known = this.lines[0].bytes.map(bytes => bytes !== null);
    this.traced = [known.indexOf(true), known.lastIndexOf(true)];
    this.peak = this.highest(0, count - 1);
    this.marks = data.strips.flatMap(strip => strip.marks ? strip.points : [])
      .sort((a, b) => a[0] - b[0]);
    this.refused = new Map(data.refused);

    this.element = add(parent, "div", "chart");
    const picture = add(this.element, "div");
    add(picture, "b", "", data.label);
    this.area = add(picture, "div", "plot");
    this.canvases = add(this.area, "div", "canvases");
    this.labels = add(this.area, "div");
    this.cursor = add(this.area, "div", "cursor");
    this.bands = data.strips.filter(strip => !strip.marks).map(band => {
      const strip = add(picture, "div", "strip");
      add(strip, "span", "", band.name);
      const starts = band.points.map(([point]) => point);
      return {...band, track: add(strip, "div"), starts, ends: [...starts.slice(1), band.last]};
    });
    this.steps = this.bands.find(band => /^\d/.test(band.points[0][1]));
    /* A phase lasts until the next begins, but a step ends with its last event, as in its table. */
    if (this.steps && this.events) {
      this.steps.ends = this.steps.ends.map((end, i) => {
        if (i + 1 === this.steps.ends.length) return end;
        for (end--; this.events[end - 1] === this.events[end];) end--;
        return end;
      });
    }
  }

  /* Of the points from `first` to `last`. */
  highest(first, last) {
    const bytes = this.lines[0].bytes;
    let best = first;
    for (let i = first + 1; i <= last; i++) if (bytes[i] > bytes[best]) best = i;
    return best;
  }

  /* Steps are made equally wide, so that those of two runs stand above each other. */
  stepPositions() {
    const knots = this.steps.points.filter(([, label]) => label)
      .map(([point, label]) => [this.events[point], Number(label)]);
    const [first, last] = [knots[0], knots[knots.length - 1]];
    knots.push([this.events[this.steps.last] + 1, last[1] + 1]);
    const starts = knots.map(([event]) => event);
    const mean = (starts[starts.length - 1] - first[0]) / (last[1] + 1 - first[1]);
    return this.events.map(event => {
      const at = lastAtMost(starts, event), [start, step] = knots[Math.max(0, at)];
      const next = at < 0 ? undefined : knots[at + 1];
      return step + (event - start) * (next ? (next[1] - step) / (next[0] - start) : 1 / mean);
    });
  }

  /* Only time has room for what the logs read before and after the trace. */
  setAxis(axis, fromTrace) {
    const [first, last] = this.range = axis === "time" ? [0, this.times.length - 1] : this.traced;
    const origin = fromTrace ? this.times[this.traced[0]] : 0;
    const x = axis === "time" ? this.times.map(time => time - origin)
      : axis === "events" ? this.events : this.stepPositions();
    this.x = x.map((at, i) => i < first ? -Infinity : i > last ? Infinity : at);
  }

  /* The point that stands for a stretch of the axis; -1 if the chart does not reach there. */
  pointWithin(from, to) {
    const last = lastAtMost(this.x, to);
    if (last < this.range[0] || from > this.x[this.range[1]]) return -1;
    let first = Math.max(this.range[0], lastAtMost(this.x, from));
    while (first > this.range[0] && this.x[first - 1] >= from) first--;
    return this.highest(first, last);
  }

  /* The step that holds the peak; failing that, its neighbourhood. */
  aroundPeak() {
    const at = this.steps ? lastAtMost(this.steps.starts, this.peak) : -1;
    const isStep = at >= 0 && Boolean(this.steps.points[at][1]);
    const [first, last] = isStep ? [this.steps.starts[at], this.steps.starts[at + 1] || Infinity]
      : [this.peak - 150, this.peak + 150];
    return {isStep, from: this.x[Math.max(first, this.traced[0])],
            to: this.x[Math.min(last, this.traced[1])]};
  }

  /* A failed request stands on what the allocator held. */
  heldAt(point) {
    return Math.max(...this.lines.filter(line => !line.readings && line.kind !== "limit")
      .map(line => line.bytes[point]));
  }

  topWithin(from, to) {
    const first = Math.max(this.range[0], lastAtMost(this.x, from)), last = lastAtMost(this.x, to);
    let top = 0;
    for (const line of this.lines.filter(line => !line.hidden)) {
      for (let i = first; i <= last; i++) top = Math.max(top, line.bytes[i]);
    }
    return [...this.refused].filter(([point]) => point >= first && point <= last).reduce(
      (most, [point, bytes]) => Math.max(most, Math.min(this.heldAt(point) + bytes,
                                                        MOST_REFUSED * top)), top);
  }

  addReadout(onToggle) {
    const readout = add(this.element, "div", "readout");
    this.caption = add(readout, "div", "reading");
    const legend = add(readout, "div", "legend readings");
    for (const curve of [...this.parts, ...this.lines]) {
      const isLine = curve.kind && curve.kind !== "part";
      const entry = add(legend, isLine ? "label" : "span");
      legendEntry(entry, curve.name, curve.colour, isLine ? "swatch line" : "swatch");
      if (isLine) {
        const box = Object.assign(add(entry, "input"), {type: "checkbox", checked: true});
        box.addEventListener("change", () => {
          curve.hidden = !box.checked;
          onToggle();
        });
      }
      curve.reading = add(entry, "b");
      if (curve.readings && this.isTimed) curve.age = add(entry, "small");
    }
  }

  /* A line gets only the points at which it changes, which is quick, and leaves dashes the length
   * that they need. */
  rows() {
    const [first, last] = this.range, rows = [];
    for (let i = first; i <= last; i++) {
      const isEnd = i === first || i === last;
      const changes = ({bytes}) => bytes[i] !== null &&
        (isEnd || bytes[i] !== bytes[i - 1] || bytes[i + 1] === null);
      if (!isEnd && !this.strokes.some(changes)) continue;
      rows.push([this.x[i], ...this.strokes.map(
        line => changes(line) ? line.bytes[i] / this.unit.bytes : null)]);
    }
    return rows;
  }

  /* `view` is dygraphs' dateWindow and valueRange, the latter in `unit`. */
  draw(view, unit, axisText) {
    const number = value => String(Number(value.toPrecision(12)));
    const options = {...view, visibility: this.strokes.map(line => !line.hidden)};
    const isNew = this.drawnX !== this.x;
    this.drawnX = this.x;
    this.unit = unit;
    options.axes = {
      x: {drawGrid: false, pixelsPerLabel: 90, axisLabelWidth: 90,
          axisLabelFormatter: value => axisText(number(value))},
      y: {pixelsPerLabel: 32, axisLabelFormatter: value => `${number(value)} ${unit.name}`,
          axisLabelWidth: LETTER_WIDTH * Math.max(7, 4 + view.valueRange[1].toFixed().length)},
    };
    if (this.graph && isNew) options.file = this.rows();
    if (this.graph) return this.graph.updateOptions(options);
    this.graph = new Dygraph(this.canvases, this.rows(), {
      ...options,
      labels: ["x", ...this.strokes.map((_, i) => `line${i}`)], /* dygraphs takes them as markup */
      series: Object.fromEntries(this.strokes.map((line, i) => [`line${i}`, {
        color: line.colour,
        strokePattern: line.kind === "limit" ? [7, 3] : null,
        drawPoints: line.kind === "line" && this.x.length < 50,
      }])),
      legend: "never",
      interactionModel: {},
      stepPlot: true,
      strokeWidth: 1.6,
      connectSeparatedPoints: true,
      pointSize: 2.5,
      xRangePad: 4,
      gridLineColor: "rgba(128, 128, 128, 0.45)",
      axisLineColor: "#808080",
      axisLabelFontSize: 12,
      underlayCallback: (context, area, graph) => this.paintStack(context, area, graph),
      drawCallback: graph => this.placeLabels(graph),
    });
  }

  paintStack(context, area, graph) {
    for (let pixel = Math.floor(area.x); this.parts.length && pixel < area.x + area.w; pixel++) {
      const point = this.pointWithin(graph.toDataXCoord(pixel), graph.toDataXCoord(pixel + 1));
      let sum = 0, floor = Math.round(graph.toDomYCoord(0));
      for (const part of point < 0 ? [] : this.parts) {
        sum += part.bytes[point];
        const top = Math.round(graph.toDomYCoord(sum / this.unit.bytes));
        context.fillStyle = part.colour;
        context.fillRect(pixel, top, 1.5, floor - top); /* or a scaled page has seams */
        floor = top;
      }
    }
  }

  placeLabels(graph) {
    const area = graph.getArea(), pixel = point => graph.toDomXCoord(this.x[point]) - area.x;
    const height = bytes => Math.max(area.y, graph.toDomYCoord(bytes / this.unit.bytes));
    const taken = new Array(MARK_LEVELS).fill(-Infinity); /* where each level's last label ends */
    for (const band of this.bands) this.fillStrip(band, area, pixel);
    this.labels.replaceChildren();
    this.cursor.style.height = `${area.y + area.h}px`;
    for (const line of this.lines.filter(line => line.kind === "limit" && !line.hidden)) {
      const bytes = line.bytes[line.first];
      Object.assign(add(this.labels, "span", "limit", `${line.name} ${sizeText(bytes)}`).style,
                    {left: `${area.x + 8}px`, top: `${height(bytes) + 2}px`});
    }
    for (const [point, name] of this.marks) {
      const at = pixel(point), bytes = this.refused.get(point);
      if (!(at >= 0 && at <= area.w)) continue;
      const mark = add(this.labels, "div", name === "peak" ? "mark" : "mark alarm");
      const foot = name === "OOM" ? 0 : this.lines[0].bytes[point]; /* or it hides a spike */
      Object.assign(mark.style, {left: `${area.x + at}px`, height: `${height(foot)}px`});
      const isRefused = bytes !== undefined && name === "OOM";
      const label = isRefused ? `OOM: ${sizeText(bytes)} refused` : name;
      if (isRefused) {
        const top = height(this.heldAt(point) + bytes);
        Object.assign(add(mark, "i", "refused").style,
                      {top: `${top}px`, height: `${height(this.heldAt(point)) - top}px`});
      }
      const width = LETTER_WIDTH * label.length + 12;
      const from = at + width <= area.w ? at : Math.max(at - width, 0);
      const level = taken.findIndex(end => end <= from);
      if (level < 0) continue;
      taken[level] = from + width;
      Object.assign(add(mark, "span", "", label).style, {top: `${level * 17}px`},
                    from === at - width ? {right: "3px"} : {left: `${from - at + 3}px`});
    }
  }

  fillStrip({name, points, ends, track}, area, pixel) {
    const spans = points.map(([point, label], i) => ({
      label,
      from: Math.max(0, pixel(point)),
      to: Math.min(area.w, pixel(ends[i])),
    })).filter(span => span.label && span.to > span.from);
    track.replaceChildren();
    Object.assign(track.style, {left: `${area.x}px`, width: `${area.w}px`});
    if (spans.length > Math.max(1, area.w / 4)) {
      const range = /^\d/.test(spans[0].label)
        ? `${spans[0].label} to ${spans[spans.length - 1].label}: ` : "";
      add(track, "span", "hint", `${range}zoom in to see each`);
      return;
    }
    for (const {label, from, to} of spans) {
      const box = add(track, "i", "", to - from > LETTER_WIDTH * label.length ? label : "");
      const shade = /^\d/.test(label) ? 0.34 - 0.18 * (label % 2) : PHASE_SHADES[label] || 0.06;
      box.title = `${name} ${label}`;
      Object.assign(box.style, {left: `${from}px`, width: `${to - from}px`,
                                background: `rgba(128, 136, 150, ${shade})`});
    }
  }

  placeText(point) {
    const at = this.times[point], event = this.events && this.events[point];
    const words = [this.isTimed ? `${at.toFixed(4)} s` : `${this.counted} ${at}`];
    if (point < this.traced[0] || point > this.traced[1]) return words[0];
    if (this.isTimed && this.events) words.push(`event ${event}`);
    for (const band of this.bands) {
      const span = lastAtMost(band.starts, point), [, label] = band.points[span] || [];
      if (band !== this.steps) words.push(...label ? [label] : []);
      else words.push(label && point <= band.ends[span] ? `step ${label}` : "in no step");
    }
    let next = point;
    while (this.events && next < this.traced[1] && this.events[next] === event) next++;
    const skipped = this.events ? this.events[next] - event - 1 : 0;
    return words.join(", ") + (skipped > 0 ? ` (${skipped} left out after it)` : "");
  }

  /* A log's figure may be gigabytes behind the allocator's, so it comes with its age, unless the
   * next reading bears it out. */
  ageText(curve, point) {
    const at = lastAtMost(curve.readings, point), next = curve.readings[at + 1];
    if (curve.bytes[point] === null) return "";
    const age = this.times[point] - this.times[curve.readings[at]];
    const later = next === undefined ? null : sizeText(curve.bytes[next]);
    if (age === 0 || later === curve.reading.textContent) return "";
    return `${durationText(age)} old${later ? `; next read: ${later}` : ""}`;
  }

  /* Puts the figures of one point, or of none for -1, into the readout. */
  read(point, cursorAt) {
    this.caption.textContent = point < 0 ? "Nothing was recorded here."
      : `At ${point === this.peak ? "the peak, " : ""}${this.placeText(point)}:`;
    for (const curve of [...this.parts, ...this.lines]) {
      curve.reading.textContent = sizeText(point < 0 ? null : curve.bytes[point]);
      if (curve.age) curve.age.textContent = point < 0 ? "" : this.ageText(curve, point);
    }
    this.cursor.hidden = cursorAt === undefined;
    if (!this.cursor.hidden) this.cursor.style.left = `${this.graph.toDomXCoord(cursorAt)}px`;
  }
}
