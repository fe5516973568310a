/* One chart of a timeline. dygraphs draws the axes and the lines, over the stack of bands.js.
 * Marks, names, cursors and the strips below are elements, placed by the chart's scale. */
/* global Dygraph, Points, Bands, add, sizeText, inkOn, LEAK_COLOUR */
/* exported Chart */

const PHASE_SHADES = {forward: 0.14, recompute: 0.26, backward: 0.36, optimizer: 0.6};
const LETTER_WIDTH = 7; /* in pixels, a generous mean for a label's type */
const SVG = "http://www.w3.org/2000/svg"; /* a name, which nothing fetches */
const MARK_LEVELS = 4;
const MOST_REFUSED = 1.3; /* times the highest curve; cuDNN asks for whole GPUs, and does without */

function place(element, sizes) {
  for (const [side, pixels] of Object.entries(sizes)) element.style[side] = `${pixels}px`;
  return element;
}

class Chart {
  constructor(parent, data, trace) {
    const points = this.points = new Points(data, trace);
    Object.assign(this, {trace, label: data.label, lit: null, tensor: -1});
    this.picked = trace ? points.pointOf(trace.about.opening) : points.peak;
    this.element = add(parent, "div", "chart");
    const picture = add(this.element, "div");
    add(picture, "b", "", data.label);
    this.area = add(picture, "div", "plot");
    this.bands = new Bands(add(this.area, "canvas", "bands"), points);
    this.outline = this.area.appendChild(document.createElementNS(SVG, "svg"));
    this.outline.append(...[1, 2].map(() => document.createElementNS(SVG, "path")));
    [this.names, this.canvases, this.marks, this.cursor, this.pointer] =
      ["names", "canvases", "", "cursor", "cursor faint"].map(name => add(this.area, "div", name));
    this.strips = points.bands.map(band => {
      const strip = add(picture, "div", `strip ${band.name}`);
      add(strip, "span", "", band.name);
      return {band, track: add(strip, "div")};
    });
  }

  /* A failed request stands on what the allocator held. */
  heldAt(point) {
    const own = this.points.lines.filter(line => !line.isSampled && line.kind !== "limit");
    return Math.max(this.points.heights[point] || 0, ...own.map(line => line.at(point) || 0));
  }

  topWithin(from, to) {
    const {points} = this, [first, last] = points.within(from, to) || [0, -1];
    const top = Math.max(
      points.parts.length && points.heights[points.highest(first, last)] || 0,
      ...points.lines.map(line => line.hidden ? 0 : line.highestWithin(first, last)));
    return [...points.refused].filter(([point]) => point >= first && point <= last).reduce(
      (most, [point, bytes]) => Math.max(most, Math.min(this.heldAt(point) + bytes,
                                                        MOST_REFUSED * top)), top);
  }

  /* For dygraphs, which needs a line though that be empty. A line gets only the points at which it
   * changes, which is quick, and leaves dashes the length that they need. */
  rows() {
    const {lines, range, x} = this.points, rows = new Map();
    const rowAt = point => rows.get(point) ||
      rows.set(point, [x[point], ...(lines.length ? lines : [0]).map(() => null)]).get(point);
    range.forEach(rowAt);
    lines.forEach((line, i) => {
      for (const point of [...line.points, line.last, ...range]) {
        if (point < range[0] || point > range[1] || Number.isNaN(line.at(point))) continue;
        rowAt(point)[i + 1] = line.at(point) / this.unit.bytes;
      }
    });
    return [...rows].sort((a, b) => a[0] - b[0]).map(([, row]) => row);
  }

  /* `view` is dygraphs' dateWindow and valueRange, the latter in `unit`. */
  draw(view, unit, axisText) {
    const {lines, x} = this.points, number = value => String(Number(value.toPrecision(12)));
    const options = {...view, visibility: lines.length ? lines.map(line => !line.hidden) : [true]};
    const isNew = this.drawnX !== x;
    Object.assign(this, {drawnX: x, unit});
    options.axes = {
      x: {drawGrid: false, pixelsPerLabel: 90, axisLabelWidth: 90,
          axisLabelFormatter: value => axisText(number(value))},
      y: {pixelsPerLabel: 40, axisLabelFormatter: value => `${number(value)} ${unit.name}`,
          axisLabelWidth: LETTER_WIDTH * Math.max(8, 4 + view.valueRange[1].toFixed().length)},
    };
    if (this.graph && isNew) options.file = this.rows();
    if (this.graph) return this.graph.updateOptions(options);
    new Dygraph(this.canvases, this.rows(), {
      ...options,
      labels: ["x", ...options.visibility.map((_, i) => `line${i}`)], /* taken as markup */
      series: Object.fromEntries(lines.map((line, i) => [`line${i}`, {
        color: line.colour,
        strokePattern: line.kind === "limit" ? [7, 3] : null,
        drawPoints: line.kind === "line" && x.length < 50,
      }])),
      legend: "never",
      interactionModel: {},
      stepPlot: true,
      strokeWidth: 1.4,
      connectSeparatedPoints: true,
      pointSize: 2.5,
      xRangePad: 4,
      gridLineColor: "rgba(128, 128, 128, 0.35)",
      axisLineColor: "#808080",
      axisLabelFontSize: 12,
      drawCallback: graph => this.follow(graph),
    });
  }

  /* The rest follows the scale that dygraphs chose. */
  follow(graph) {
    const {x, y, w, h} = graph.getArea(), {points} = this;
    this.graph = graph;
    this.frame = {left: Math.round(x), top: y, width: Math.max(1, Math.round(w)), height: h};
    for (const layer of [this.bands.canvas, this.outline, this.names]) place(layer, this.frame);
    const columns = Int32Array.from({length: this.frame.width}, (_, column) =>
      points.pointWithin(...this.stretchAt(this.frame.left + column)));
    this.bands.setView(columns, h, ...graph.yAxisRange().map(top => top * this.unit.bytes));
    this.paint();
    this.traceOutline();
    this.placeMarks();
    this.strips.forEach(strip => this.fillStrip(strip));
    this.placePick();
  }

  /* That of the axis under a pixel of the area, and as many to each side. */
  stretchAt(pixel, reach = 0) {
    return [-reach, 1 + reach].map(by => this.graph.toDataXCoord(Math.floor(pixel) + by));
  }

  bytesAt(pixel) {
    return this.graph.toDataYCoord(pixel) * this.unit.bytes;
  }

  blockAt(x, y) {
    return this.bands.blockAt(x - this.frame.left, y - this.frame.top);
  }

  /* From the left of the frame. */
  pixelOf(point) {
    return this.graph.toDomXCoord(this.points.x[point]) - this.frame.left;
  }

  paint() {
    const {trace} = this;
    this.names.replaceChildren();
    for (const {block, x, y, width} of this.bands.paint(this.lit)) {
      const label = trace.labelOf(block);
      const name = add(this.names, "span", "",
                       `${trace.nameOf(label)}, ${sizeText(trace.blocks.bytes[block])}`);
      place(name, {left: x, top: y, width}).style.color =
        inkOn(label.isLeak ? LEAK_COLOUR : trace.categories[label.category].colour);
    }
  }

  traceOutline() {
    const path = this.tensor < 0 ? "" : this.bands.outlineOf(this.tensor);
    for (const line of this.outline.children) line.setAttribute("d", path);
  }

  /* `lit` is as Bands takes it, and `tensor` the picked block or -1. */
  showLight(lit, tensor) {
    if (lit !== this.lit) Object.assign(this, {lit}).paint();
    if (tensor !== this.tensor) Object.assign(this, {tensor}).traceOutline();
  }

  placeCursor(cursor, x) {
    const left = this.graph.toDomXCoord(x), {frame} = this;
    cursor.hidden = !(left >= frame.left && left <= frame.left + frame.width);
    if (!cursor.hidden) place(cursor, {left, height: frame.top + frame.height});
  }

  /* The cursor is dotted within the stack, or it would hide a spike that is one pixel wide. */
  placePick() {
    const {x, heights} = this.points, top = (heights[this.picked] || 0) / this.unit.bytes;
    this.placeCursor(this.cursor, x[this.picked]);
    this.cursor.style.setProperty("--stack", `${this.graph.toDomYCoord(top)}px`);
  }

  placeMarks() {
    const {frame, points} = this, taken = new Array(MARK_LEVELS).fill(-Infinity);
    const height = bytes => Math.min(frame.top + frame.height, Math.max(
      frame.top, this.graph.toDomYCoord(bytes / this.unit.bytes)));
    this.marks.replaceChildren();
    for (const {name, values: [bytes], kind, hidden} of points.lines) {
      if (kind !== "limit" || hidden || height(bytes) <= frame.top) continue;
      place(add(this.marks, "span", "limit", `${name} ${sizeText(bytes)}`),
            {left: frame.left + 8, top: height(bytes) + 2});
    }
    for (const [point, name] of points.marks) {
      const at = this.pixelOf(point), bytes = points.refused.get(point);
      if (!(at >= 0 && at <= frame.width)) continue;
      const mark = add(this.marks, "div", name === "peak" ? "mark" : "mark alarm");
      const foot = name === "OOM" ? 0 : points.heights[point]; /* or it hides a spike */
      place(mark, {left: frame.left + at, height: height(foot)});
      const isRefused = bytes !== undefined && name === "OOM";
      const label = isRefused ? `OOM: ${sizeText(bytes)} refused` : name;
      if (isRefused) {
        const top = height(this.heldAt(point) + bytes);
        place(add(mark, "i", "refused"), {top, height: height(this.heldAt(point)) - top});
      }
      /* `taken` has where the last label of each level ends. */
      const width = LETTER_WIDTH * label.length + 12;
      const from = at + width <= frame.width ? at : Math.max(at - width, 0);
      const level = taken.findIndex(end => end <= from);
      if (level < 0) continue;
      taken[level] = from + width;
      place(add(mark, "span", "", label),
            {top: level * 17, ...from === at - width ? {right: 3} : {left: from - at + 3}});
    }
  }

  fillStrip({band, track}) {
    const {left, width} = this.frame, isNumbered = band === this.points.steps;
    const spans = band.spans.map(span => ({
      span,
      from: Math.max(0, this.pixelOf(span.first)),
      to: Math.min(width, this.pixelOf(span.last)),
    })).filter(({from, to}) => to > from);
    place(track, {left, width}).replaceChildren();
    if (spans.length > Math.max(1, width / 4)) {
      const range = isNumbered ? `${spans[0].span.label} to ${spans.at(-1).span.label}: ` : "";
      add(track, "span", "hint", `${range}zoom in to see each`);
      return;
    }
    for (const {span, from, to} of spans) {
      const hasRoom = to - from > LETTER_WIDTH * span.label.length;
      const box = add(track, "i", "", hasRoom ? span.label : "");
      const shade = isNumbered ? 0.28 - 0.14 * (span.label % 2) : PHASE_SHADES[span.label] || 0.06;
      Object.assign(box, {span, title: isNumbered ? `Zoom to step ${span.label}` : span.label});
      place(box, {left: from, width: to - from}).style.backgroundColor =
        `rgba(128, 136, 150, ${shade})`;
    }
  }
}
