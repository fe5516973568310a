/* A chart's legend, with the figures of one point. */
/* global add, addButton, addSwatch, sizeText, lastAtMost, LEAK_COLOUR */
/* exported Readout */

function durationText(seconds) {
  return seconds < 1 ? `${Number((1000 * seconds).toPrecision(2))} ms` : `${seconds.toFixed(1)} s`;
}

class Readout {
  /* `onToggle()` follows a line's box, and `onLight(light)` a click on a category. */
  constructor(parent, points, onToggle, onLight) {
    this.points = points;
    this.element = add(parent, "div", "readout");
    this.caption = add(this.element, "div", "reading");
    this.legend = add(this.element, "div", "readings");
    const addPart = (name, colour, light) => this.addEntry(name, colour, points.trace
      ? Object.assign(addButton(this.legend, "", () => onLight(light)), {value: light}) : null);
    /* From the top down, as they lie in the chart. */
    this.parts = [...points.parts].reverse().map(part => ({
      part,
      figure: addPart(part.name, part.colour, `category:${part.id}`),
      leak: part.leaks && addPart("of that, the leak", LEAK_COLOUR, "finding:leak"),
    }));
    if (this.parts.length) this.total = this.addEntry("all categories");
    this.lines = points.lines.map(line => {
      const entry = add(this.legend, "label");
      const box = Object.assign(add(entry, "input"), {type: "checkbox", checked: !line.hidden});
      box.style.accentColor = line.colour;
      box.addEventListener("change", () => {
        line.hidden = !box.checked;
        onToggle();
      });
      entry.append(line.name);
      return {line, figure: add(entry, "b"),
              age: line.isSampled && points.isTimed && this.parts.length && add(entry, "small")};
    });
  }

  /* Gives the place for its figure. */
  addEntry(name, colour, button) {
    const entry = button || add(this.legend, "span");
    entry.className = !colour ? "total" : colour === LEAK_COLOUR ? "leak" : "";
    addSwatch(entry, colour);
    entry.append(name);
    return add(entry, "b");
  }

  showLight(light) {
    for (const button of this.legend.querySelectorAll("button")) {
      button.ariaPressed = button.value === light;
    }
  }

  captionOf(point) {
    const {points} = this, {trace, traced} = points, at = points.times[point];
    const words = [points.isTimed ? `${at.toFixed(4)} s` : `${points.counted} ${at}`];
    if (point < traced[0] || point > traced[1]) return `At ${words[0]}`;
    const event = points.events && points.events[point];
    const step = points.spanAt(points.steps, point);
    const isInStep = trace ? trace.rowAt(trace.steps, event) >= 0 : step;
    if (points.isTimed && points.events) words.push(`event ${event}`);
    if (points.steps && !isInStep) words.push("in no step");
    words.push(trace ? trace.placeOf(event) : step && `step ${step.label}`);
    words.unshift(trace ? trace.titleOf(event) : point === points.peak && "the peak");
    return `At ${words.filter(Boolean).join(", ")}`;
  }

  /* A log's figure may be gigabytes behind the allocator's, so it comes with its age, unless the
   * next reading bears it out. */
  ageOf(line, point) {
    const at = lastAtMost(line.points, point), {times} = this.points;
    if (Number.isNaN(line.at(point))) return "";
    const age = times[point] - times[line.points[at]];
    const later = at + 1 < line.values.length && sizeText(line.values[at + 1]);
    if (age === 0 || later === sizeText(line.values[at])) return "";
    return `${durationText(age)} old${later ? `; next read: ${later}` : ""}`;
  }

  /* -1 is no point. */
  show(point) {
    const {trace, heights, events} = this.points, total = point < 0 ? NaN : heights[point];
    const live = trace && total >= 0 ? trace.liveAt(events[point]) : [];
    const sums = trace && trace.sum(live, label => label.isLeak);
    const bytesOf = (part, ...keys) => keys.reduce((bytes, key) =>
      bytes + (sums.has(key) ? sums.get(key).byCategory[part.id] : 0), total >= 0 ? 0 : NaN);
    this.caption.textContent = point < 0 ? "Nothing was recorded here." : this.captionOf(point);
    for (const {part, figure, leak} of this.parts) {
      figure.textContent =
        sizeText(trace ? bytesOf(part, true, false) : point < 0 ? NaN : part.bytes[point]);
      if (leak) leak.textContent = sizeText(bytesOf(part, true));
    }
    if (this.total) this.total.textContent = sizeText(total);
    for (const {line, figure, age} of this.lines) {
      figure.textContent = sizeText(line.at(point));
      if (age) age.textContent = this.ageOf(line, point);
    }
  }
}
