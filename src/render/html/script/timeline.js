/* Charts that share an axis, a scale and a zoom. Each has a picked point, and the panel of
 * moment.js shows that of the active one.
 *
 * data.charts: see points.js; `history` numbers a chart's trace.
 * data.apart: they are of different runs. */
/* global Chart, Readout, Moment, add, addHints, addTools, listenToChart, linkFindings, loadTrace,
   unitFor */
/* exported drawTimeline */

const HEADROOM = 1.14; /* above the highest curve, for the marks' labels */
const KEY_STRETCHES = 100; /* an arrow key goes to the highest point in the next of these */
const NARROWEST = 1e-9; /* of the whole axis; doubles cannot place much less */
const LOWEST = 1 / 512; /* of the whole height, at which the thinnest band has room for its name */
const MOST_CHARTS_ABOVE_PANEL = 2; /* with more, the panel goes below the active one */

/* A stretch within `whole`, as near to `wanted` as can be; `whole` itself if it is all of that. */
function confine([from, to], whole, leastShare) {
  const [first, last] = whole, width = Math.max(to - from, leastShare * (last - first));
  const start = Math.max(first, Math.min(from, last - width));
  return width < (last - first) * (1 - 1e-9) ? [start, start + width] : whole;
}

function axisTextsOf(all) {
  const isTimed = all.every(points => points.isTimed);
  const hasEvents = all.every(points => points.events), texts = {};
  if (isTimed || !hasEvents) texts.time = x => isTimed ? `${x} s` : x;
  if (hasEvents) texts.events = x => /^\d+$/.test(x) ? Number(x).toLocaleString("en") : "";
  if (hasEvents && all.every(points => points.steps)) {
    texts.steps = x => /^[1-9]\d*$/.test(x) ? `step ${x}` : "";
  }
  return texts;
}

class Timeline {
  /* `onChange()` follows whatever the address keeps. */
  constructor(figure, charts, traces, isApart, onChange) {
    const tools = add(figure, "div", "tools");
    this.onChange = () => {};
    this.charts = charts.map(data => new Chart(figure, data, traces.get(data)));
    this.active = this.charts.find(chart => chart.trace) || this.charts[0];
    this.axisTexts = axisTextsOf(this.charts.map(chart => chart.points));
    this.heights = null; /* from and to which bytes, once the reader has zoomed those */
    figure.classList.toggle("several", charts.length > 1);
    for (const chart of this.charts) {
      if (isApart) chart.picked = chart.points.peak; /* as in their diff and table */
      chart.readout = new Readout(chart.element, chart.points, () => this.show(), light => {
        this.pick(chart, chart.picked);
        this.moment.toggleLight(light);
      });
      listenToChart(this, chart);
    }
    this.addHints(figure);
    this.moment = new Moment(figure, this);
    this.moment.element.hidden = true;
    this.updateTools = addTools(tools, this);
    this.setAxis(this.bestAxis(isApart));
    /* Compared runs come for their difference, so their panel waits for a click. */
    if (!isApart) this.pick(this.active, this.active.picked);
    this.onChange = onChange;
  }

  addHints(figure) {
    const picks = this.active.trace ? "a moment and its tensor" : "a moment";
    addHints(figure, {
      mouse: `Click to pick ${picks}. Drag to zoom, shift-drag to pan, double-click to see all.`,
      touch: `Tap to pick ${picks}. Pinch to zoom, swipe sideways to pan.`,
      keys: "Keys: ← → move the moment, ↑ ↓ pick a tensor, + − zoom, shift ← → pan, " +
        "shift ↑ ↓ zoom the heights, 0 shows all.",
    });
  }

  /* On the clock, start-up squeezes the steps; but only it shows a log that outlasts the trace. */
  bestAxis(isApart) {
    const {times, traced} = this.active.points;
    const isMostlyTraced = 2 * (times[traced[1]] - times[traced[0]]) >= times.at(-1) - times[0];
    return [isApart && "steps", (isApart || isMostlyTraced) && "events", "time", "events"]
      .find(axis => this.axisTexts[axis]);
  }

  /* The new axis shows the points that the old one did. */
  setAxis(axis) {
    const {points} = this.active;
    const ends = this.window !== this.whole && points.within(...this.window);
    this.axis = axis;
    for (const chart of this.charts) chart.points.setAxis(axis);
    const limits = this.charts.flatMap(({points}) => points.range.map(point => points.x[point]));
    const [from, to] = [Math.min(...limits), Math.max(...limits)];
    this.whole = [from, to > from ? to : from + 1];
    this.unit = this.unit || unitFor(this.topWithin(this.whole));
    this.show(ends ? ends.map(point => Math.max(from, Math.min(points.x[point], to))) : this.whole);
  }

  topWithin(stretch) {
    return Math.max(1, ...this.charts.map(chart => chart.topWithin(...stretch)));
  }

  /* Neither leaves the data. Without `heights`, the scale starts at 0 and fits the window. */
  show(stretch = this.window, heights = this.heights) {
    this.window = confine(stretch, this.whole, NARROWEST);
    const fitting = [0, HEADROOM * this.topWithin(this.window)];
    this.scale = heights ? confine(heights, fitting, LOWEST) : fitting;
    this.heights = this.scale === fitting ? null : this.scale;
    const valueRange = this.scale.map(bytes => bytes / this.unit.bytes);
    for (const chart of this.charts) {
      chart.draw({dateWindow: this.window, valueRange}, this.unit, this.axisTexts[this.axis]);
    }
    this.point(null);
    this.updateTools();
    this.onChange();
  }

  showAll() {
    this.show(this.whole, null);
  }

  /* Around the picked moment, so that it stays where it is. */
  zoom(factor, around = this.active.points.x[this.active.picked]) {
    const [from, to] = this.window;
    if (!(around >= from && around <= to)) around = (from + to) / 2;
    this.show(this.window.map(x => around + (x - around) * factor));
  }

  /* Around the picked tensor, or else the top of the stack. */
  zoomHeights(factor, around) {
    const {points, picked, tensor} = this.active, [low, high] = this.scale;
    const band = this.stack().find(({block}) => block === tensor);
    if (around === undefined) around = band ? band.base : points.heights[picked];
    if (!(around >= low && around <= high)) around = (low + high) / 2;
    this.show(this.window, this.scale.map(bytes => around + (bytes - around) * factor));
  }

  pan(across, upward = 0) {
    this.show(this.window.map(x => x + across),
              this.heights && this.heights.map(bytes => bytes + upward));
  }

  /* Outside the steps, to what lies between its neighbours. */
  zoomToStep() {
    const {points, picked} = this.active, spans = points.steps ? points.steps.spans : [];
    const before = spans.findLast(({last}) => last < picked);
    const after = spans.find(({first}) => first > picked);
    const step = points.spanAt(points.steps, picked) ||
      {first: before ? before.last : points.traced[0],
       last: after ? after.first : points.traced[1]};
    this.show([points.x[step.first], points.x[step.last]], null);
  }

  zoomToTensor(block) {
    const chart = this.active, {points, trace} = chart, {born, dies, bytes} = trace.blocks;
    const [first, last] = [points.pointOf(born[block] - 1, 1), points.pointOf(dies[block] - 1, 1)];
    const event = points.events[chart.picked], [from, to] = [points.x[first], points.x[last]];
    if (!(born[block] <= event && event < dies[block])) this.pick(chart, first);
    const {base} = this.stack().find(band => band.block === block);
    this.show([from - (to - from) / 4, to + (to - from) / 4],
              [base - 4 * bytes[block], base + 5 * bytes[block]]);
  }

  /* The bands at the picked moment. */
  stack() {
    const {trace, bands, points, picked} = this.active;
    return trace ? bands.stackAt(points.events[picked]) : [];
  }

  /* The readouts follow the mouse over a stretch, and for null go back to the picked points. */
  point(stretch) {
    for (const chart of this.charts) {
      chart.readout.show(stretch ? chart.points.pointWithin(...stretch) : chart.picked);
      chart.placeCursor(chart.pointer, stretch ? stretch[0] : NaN);
      chart.placePick();
    }
  }

  /* Makes the chart active at that point, and pans to it if need be. */
  pick(chart, point, changes = {}) {
    const x = chart.points.x[point], [from, to] = this.window, {element} = this.moment;
    const top = chart.element.getBoundingClientRect().top;
    this.active = Object.assign(chart, {picked: point});
    element.hidden = !chart.trace;
    if (this.charts.length > MOST_CHARTS_ABOVE_PANEL && chart.element.nextSibling !== element) {
      chart.element.after(element);
      window.scrollBy(0, chart.element.getBoundingClientRect().top - top);
    }
    if (chart.trace) {
      this.moment.set({trace: chart.trace, event: chart.points.events[point], ...changes,
                       owner: this.charts.length > 1 ? chart.label : ""});
    }
    if (Number.isFinite(x) && (x < from || x > to)) return this.pan(x - (from + to) / 2);
    this.point(null);
    this.updateTools();
    this.onChange();
  }

  /* `pointOf(points)` gives each chart its own point, or undefined if it has no such. */
  pickEach(pointOf, wanted = this.active, changes = {}) {
    const able = this.charts.filter(chart => pointOf(chart.points) >= 0);
    for (const chart of able) chart.picked = pointOf(chart.points);
    const chart = able.includes(wanted) ? wanted : able[0];
    if (chart) this.pick(chart, chart.picked, chart === wanted ? changes : {});
  }

  pickStretch(chart, stretch, tensor) {
    this.pickEach(points => points.pointWithin(...stretch), chart, {tensor});
  }

  pickStep(label, chart) {
    this.pickEach(points => {
      const step = points.steps && points.steps.spans.find(span => span.label === label);
      return step && points.highest(step.first, step.last);
    }, chart);
  }

  /* From close up that is the very next event. */
  walk(chart, direction) {
    const {points} = chart, {x, range} = points;
    const within = point => Math.max(range[0], Math.min(point, range[1]));
    const from = within(chart.picked), reach = (this.window[1] - this.window[0]) / KEY_STRETCHES;
    let near = within(from + direction), far = near;
    while (x[near] === x[from] && this.axis !== "time" && near !== within(near + direction)) {
      far = near += direction; /* a log's reading shares its place with the event before it */
    }
    while (Math.abs(x[far + direction] - x[from]) <= reach) far += direction;
    /* The nearer half is passed over, or a falling curve would be walked event by event. */
    const half = near + Math.trunc((far - near) / 2);
    const point = points.highest(Math.min(half, far), Math.max(half, far));
    this.pickEach(other => other === points ? point : other.pointWithin(x[point], x[point]), chart);
  }

  walkBands(chart, direction) {
    this.pick(chart, chart.picked);
    const stack = this.stack().filter(({block}) =>
      block === chart.tensor || chart.trace.blocks.bytes[block] >= chart.bands.leastBytes);
    const at = stack.findIndex(({block}) => block === chart.tensor);
    const band = at < 0 ? stack.at(-1) : stack[at + direction], [low, high] = this.scale;
    if (!band) return;
    this.moment.set({tensor: band.block});
    if (band.base < low || band.base > high) this.pan(0, band.base - (low + high) / 2);
  }

  /* The panel calls these two. */

  showLight({light, lit, tensor}) {
    for (const chart of this.charts) {
      chart.readout.showLight(chart === this.active && light);
      chart.showLight(...chart === this.active ? [lit, tensor] : [null, -1]);
    }
    this.onChange();
  }

  pickEvent(event) {
    this.pick(this.active, this.active.points.pointOf(event - 1, 1));
  }
}

/* Seconds and samples cannot share an axis, so charts that have nothing else stand apart. */
async function drawTimeline(figure, data, onChange) {
  const traces = new Map(await Promise.all(data.charts.map(async chart =>
    [chart, chart.history === undefined ? null : await loadTrace(chart.history)])));
  const kindOf = chart => data.charts.every(each => each.events) || chart.axis;
  const timelines = [...new Set(data.charts.map(kindOf))].map(kind => {
    const charts = data.charts.filter(chart => kindOf(chart) === kind);
    return new Timeline(figure, charts, traces, data.apart, onChange);
  });
  [figure.timeline] = timelines;
  figure.moment = figure.timeline.moment;
  figure.charts = timelines.flatMap(timeline => timeline.charts);
  if (!data.apart) linkFindings(figure.closest(".run, main"), figure.timeline);
}
