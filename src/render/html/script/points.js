/* What one chart can be read at: the rows of its table or, if it has a trace, every moment of that
 * and the readings of its logs, in order of time. A point is a position among these.
 *
 * data.x, data.events: {first, values}: from row `first` on, the change from the row before.
 * data.axis: "seconds", and x is in microseconds; or what x counts instead.
 * data.curves: the same with {name, colour, kind}, which is "part", "line" or "limit". A line from
 *   a log also lists the rows of its `readings`.
 * data.strips: {name, marks, last, points: [[row, label], ...]}; a band ends without a label.
 * data.refused: [[row, bytes], ...], the requests that failed. */
/* global lastAtMost */
/* exported Points */

/* A log this many times as high as PyTorch would flatten the tensors, so it starts hidden. */
const FAR_ABOVE = 2;

/* From the bottom up. What changes least lies lowest, which keeps the bands above it level. The
 * user's own categories take the place of the null. */
const STACK_ORDER = ["parameters", "optimizer state", "workspace", "communication", "unknown", null,
                     "gradients", "KV cache", "inputs", "activations", "temporaries"];

function inStackOrder(parts) {
  const placeOf = ({name}) => STACK_ORDER.indexOf(STACK_ORDER.includes(name) ? name : null);
  return parts.sort((a, b) => placeOf(a) - placeOf(b));
}

/* The running sums of `values`, from row `first` on; NaN in the other rows. */
function runningSums({first, values}, count) {
  const sums = new Float64Array(count).fill(NaN);
  for (let i = 0, sum = 0; i < values.length; i++) sums[first + i] = sum += values[i];
  return sums;
}

/* A figure that holds from each of its points to the next, and ends at `last`. */
class Line {
  constructor({name, colour, kind, readings}, points, values, last) {
    Object.assign(this, {name, colour, kind, isSampled: Boolean(readings), points, values, last});
  }

  /* `figures` and `pointOf` go by row. */
  static ofChanges(curve, figures, pointOf) {
    const rows = [];
    let last = 0;
    for (let row = 0; row < figures.length; row++) {
      if (Number.isNaN(figures[row])) continue;
      if (figures[row] !== figures[row - 1]) rows.push(row);
      last = row;
    }
    const kept = curve.readings || rows;
    return new Line(curve, kept.map(pointOf), kept.map(row => figures[row]), pointOf(last));
  }

  at(point) {
    const index = lastAtMost(this.points, point);
    return index < 0 || point > this.last ? NaN : this.values[index];
  }

  highestWithin(first, last) {
    let top = this.at(first) || 0;
    for (let i = lastAtMost(this.points, first) + 1; this.points[i] <= last; i++) {
      top = Math.max(top, this.values[i]);
    }
    return top;
  }
}

class Points {
  constructor(data, trace) {
    const rows = data.x.values.length;
    const curves = data.curves.map(curve => ({...curve, bytes: runningSums(curve, rows)}));
    Object.assign(this, {trace, isTimed: data.axis === "seconds", counted: data.axis});
    this.times = runningSums(data.x, rows).map(x => this.isTimed ? x / 1e6 : x);
    this.events = data.events && runningSums(data.events, rows);
    const pointOf = trace ? this.takeTrace(curves) : this.takeTable(curves, data.strips);
    this.marks = data.strips.flatMap(strip => strip.marks ? strip.points : [])
      .map(([row, label]) => [pointOf(row), label]).sort((a, b) => a[0] - b[0]);
    this.refused = new Map(data.refused.map(([row, bytes]) => [pointOf(row), bytes]));
    this.steps = this.bands.find(band => band.name === "step");
    this.peak = this.highest(...this.traced);
  }

  /* This and takeTrace give the function from a row of the table to its point. */
  takeTable(curves, strips) {
    const lines = curves.filter(curve => curve.kind !== "part");
    this.parts = inStackOrder(curves.filter(curve => curve.kind === "part"));
    this.lines = lines.map(line => Line.ofChanges(line, line.bytes, row => row));
    this.heights = !this.parts.length ? lines[0].bytes : this.times.map((_, row) => {
      const figures = this.parts.map(part => part.bytes[row]).filter(bytes => bytes >= 0);
      return figures.length ? figures.reduce((a, b) => a + b) : NaN;
    });
    const known = Array.from(this.heights, bytes => bytes >= 0);
    this.traced = [known.indexOf(true), known.lastIndexOf(true)];
    this.bands = strips.filter(strip => !strip.marks).map(({name, points, last}) => ({
      name,
      spans: points.map(([first, label], i) =>
        ({first, label, last: points[i + 1] ? points[i + 1][0] - 1 : last}))
        .filter(span => span.label),
    }));
    return row => row;
  }

  takeTrace(curves) {
    const {moments, steps, spans, thinned} = this.trace, rowEvents = this.events;
    const pointOfRow = this.mergeLogs(new Set(curves.flatMap(curve => curve.readings || [])));
    const bandOf = (name, table, labelOf, reach) => ({
      name,
      spans: Array.from(table.first, (first, i) => ({
        first: this.pointOf(first - 1, 1), last: this.pointOf(table.last[i], reach),
        label: labelOf(i),
      })).filter(span => span.label),
    });
    this.parts = inStackOrder(this.trace.categories.filter(category => category.isUsed));
    this.lines = curves.filter(curve => curve.kind !== "part").map(curve => {
      if (curve.readings) return Line.ofChanges(curve, curve.bytes, row => pointOfRow[row]);
      return curve.kind === "limit"
        ? new Line(curve, [this.traced[0]], [curve.values[0]], this.traced[1])
        : Line.ofChanges(curve, moments.reserved, moment => this.pointOfMoment[moment]);
    });
    const highest = line => line.highestWithin(...this.traced);
    const reserved = highest(this.lines.find(line => line.kind === "line" && !line.isSampled));
    for (const line of this.lines.filter(line => line.isSampled)) {
      line.hidden = highest(line) > FAR_ABOVE * reserved;
    }
    /* A phase lasts until the next begins, but a step ends with its last event, as in its table. */
    this.bands = [bandOf("step", steps, i => String(i + 1), 0),
                  bandOf("phase", spans, i => spans.phase[i], 1),
                  bandOf("detail", thinned, () => "thinned", 1)].filter(band => band.spans.length);
    return row => this.pointOf(rowEvents[row]);
  }

  /* Between two moments, a log's reading has the figures of the earlier. */
  mergeLogs(logRows) {
    const {moments} = this.trace, totals = this.trace.totals(), rowTimes = this.times;
    const rows = [...logRows].sort((a, b) => a - b), count = rows.length + moments.rows;
    const times = new Float64Array(count), events = new Float64Array(count).fill(NaN);
    const heights = events.slice(), pointOfMoment = new Int32Array(moments.rows), pointOfRow = [];
    for (let point = 0, moment = 0, next = 0; point < count; point++) {
      const time = this.isTimed ? moments.time_us[moment] / 1e6 : moments.event[moment];
      const isReading = next < rows.length && !(time <= rowTimes[rows[next]]);
      times[point] = isReading ? rowTimes[rows[next]] : time;
      if (isReading) pointOfRow[rows[next++]] = point;
      else pointOfMoment[moment++] = point;
      if (isReading && (!moment || moment === moments.rows)) continue;
      events[point] = moments.event[moment - 1];
      heights[point] = totals[moment - 1];
    }
    Object.assign(this, {times, events, heights, pointOfMoment});
    this.traced = [pointOfMoment[0], pointOfMoment[moments.rows - 1]];
    return pointOfRow;
  }

  /* That of the trace's last moment up to the event, or of the `later`th after that. */
  pointOf(event, later = 0) {
    const moment = lastAtMost(this.trace.moments.event, event) + later;
    return this.pointOfMoment[Math.max(0, Math.min(moment, this.pointOfMoment.length - 1))];
  }

  highest(first, last) {
    const heights = this.heights;
    let best = first, top = -1;
    for (let i = first; i <= last; i++) if (heights[i] > top) top = heights[best = i];
    return best;
  }

  spanAt(band, point) {
    return band && band.spans.find(span => span.first <= point && point <= span.last);
  }

  /* Steps are made equally wide, so that those of two runs stand above each other. */
  stepPositions() {
    const spans = this.steps.spans, numbers = spans.map(span => Number(span.label));
    const starts = spans.map(span => this.events[span.first]);
    starts.push(this.events[spans.at(-1).last] + 1);
    numbers.push(numbers.at(-1) + 1);
    const meanPace = (numbers.at(-1) - numbers[0]) / (starts.at(-1) - starts[0]);
    const {events} = this, positions = new Float64Array(events.length);
    let point = this.traced[0];
    for (let next = 0; next <= starts.length; next++) {
      const at = Math.max(next - 1, 0), start = starts[at], number = numbers[at];
      const end = next < starts.length ? starts[next] : Infinity;
      const pace = next && end < Infinity ? (numbers[next] - number) / (end - start) : meanPace;
      for (; point <= this.traced[1] && !(events[point] >= end); point++) {
        positions[point] = number + (events[point] - start) * pace;
      }
    }
    return positions;
  }

  /* Only time has room for what the logs read before and after the trace. */
  setAxis(axis) {
    const [first, last] = this.range = axis === "time" ? [0, this.times.length - 1] : this.traced;
    const x = axis === "time" ? this.times : axis === "events" ? this.events : this.stepPositions();
    this.x = x.slice().fill(-Infinity, 0, first).fill(Infinity, last + 1);
  }

  /* The points whose figures hold somewhere in a stretch of the axis; null if there are none. */
  within(from, to) {
    const last = lastAtMost(this.x, to);
    if (last < this.range[0] || from > this.x[this.range[1]]) return null;
    let first = Math.max(this.range[0], lastAtMost(this.x, from));
    while (first > this.range[0] && this.x[first - 1] >= from) first--;
    return [first, last];
  }

  /* The highest stands for the stretch, so that a peak of one event shows at any zoom; else -1. */
  pointWithin(from, to) {
    const ends = this.within(from, to);
    return ends ? this.highest(...ends) : -1;
  }
}
