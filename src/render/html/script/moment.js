/* The panel that shows what is live at one moment, in one of several views.
 *
 * A search narrows every view to the blocks that match. A light narrows only the list of tensors,
 * as the other views are where one picks it. Both fade the other bands of the chart. */
/* global add, addButton, countText, sizeText, lastAtMost, lightOf, loadTrace, drawFacts,
   TensorView, ModuleView, LineView, StackView, SegmentView */
/* exported Moment, drawTensors */

class Moment {
  /* `timeline` is null for a snapshot without a history. */
  constructor(parent, timeline, onChange) {
    Object.assign(this, {timeline, onChange, view: "tensors", light: "", search: "", tensor: -1});
    this.element = add(parent, "div", "moment");
    this.heading = add(this.element, "p", "heading");
    const bar = add(this.element, "div", "tools tabs"), tabs = add(bar, "span", "group");
    this.views = {tensors: new TensorView(this), modules: new ModuleView(this),
                  lines: new LineView(this), stacks: new StackView(this),
                  segments: new SegmentView(this)};
    this.tabs = Object.keys(this.views).map(view =>
      Object.assign(addButton(tabs, view, () => this.set({view})), {value: view}));
    this.chosen = add(bar, "span", "chosen");
    this.box = Object.assign(add(bar, "input"), {type: "search"});
    this.box.addEventListener("input", () => this.set({search: this.box.value}));
    const body = add(this.element, "div", "body");
    this.page = add(body, "div", "view");
    this.facts = add(body, "aside", "facts");
    this.notes = add(this.element, "div");
    this.element.addEventListener("keydown", event => event.key === "Escape" && this.clear());
  }

  clear() {
    if (this.trace) this.set({light: "", search: "", tensor: -1});
  }

  toggleLight(light) {
    this.set({light: light === this.light ? "" : light});
  }

  toggleTensor(block) {
    this.set({tensor: block === this.tensor ? -1 : block});
  }

  /* Changes any of trace, event, owner, view, light, search and tensor. An event of NaN lies
   * outside the trace. */
  set(changes) {
    const isNew = key => key in changes && changes[key] !== this[key];
    const hasNewTrace = isNew("trace"), hasNewEvent = hasNewTrace || isNew("event");
    const hasNewLight = hasNewTrace || isNew("light") || isNew("search") ||
      (isNew("view") && this.search);
    if (hasNewTrace || isNew("view")) this.page.replaceChildren();
    Object.assign(this, hasNewTrace && {light: "", tensor: -1}, changes);
    if (hasNewTrace) {
      this.notes.replaceChildren();
      for (const note of this.trace.notes) add(this.notes, "p", "note", note);
    }
    if (hasNewEvent) this.live = this.trace.liveAt(this.event);
    if (hasNewLight) this.chooseLabels();
    this.draw();
    if (this.timeline) this.timeline.showLight(this);
    else if (!hasNewTrace) this.onChange();
  }

  /* Sets `found` and `lit`, which go by label, and are null where they would hold all. */
  chooseLabels() {
    const {trace} = this, words = this.search.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = label => [
      label.tensor, label.shape, label.dtype, label.op, label.maker, label.line,
      trace.moduleOf(label), trace.categories[label.category].name,
      ...label.findings.map(finding => finding.kind),
      ...this.view === "stacks" ? trace.stackOf(label).map(frame => frame.name) : [],
    ].join("\n").toLowerCase();
    this.words = words;
    this.lamp = lightOf(trace, this.light);
    this.found = !words.length ? null
      : trace.labels.map(textOf).map(text => words.every(word => text.includes(word)));
    this.lit = !this.lamp ? this.found
      : trace.labels.map(label => this.lamp.holds(label) && (!this.found || this.found[label.id]));
  }

  liveAmong(labels) {
    return labels ? this.live.filter(block => labels[this.trace.blocks.label[block]]) : this.live;
  }

  draw() {
    this.bytes = this.trace.bytesOf(this.live);
    this.drawHeading();
    for (const tab of this.tabs) tab.ariaPressed = tab.value === this.view;
    if (this.box.value !== this.search) this.box.value = this.search;
    this.box.placeholder = this.box.ariaLabel =
      this.view === "stacks" ? "Find a file or function" : "Find a tensor or line";
    this.drawChosen();
    this.views[this.view].draw(this.page, this.liveAmong(this.found));
    drawFacts(this.facts, this);
  }

  drawHeading() {
    const {trace, event, live} = this, {dies, pending, bytes, padding} = trace.blocks;
    this.heading.replaceChildren(this.owner ? `${this.owner}. ` : "");
    if (Number.isNaN(event)) return this.heading.append("PyTorch's trace lacks this moment.");
    const place = trace.placeOf(event), title = trace.titleOf(event) || `event ${event}`;
    const allocated = live.reduce((sum, block) =>
      sum + (dies[block] - pending[block] > event ? bytes[block] + padding[block] : 0), 0);
    const reserved = trace.moments.reserved[lastAtMost(trace.moments.event, event)];
    add(this.heading, "b", "",
        `At ${title}${place && ` (${place})`}, ${countText(live.length, "tensor")} ` +
        `hold${live.length === 1 ? "s" : ""} ${sizeText(this.bytes)}.`);
    add(this.heading, "span", "hint",
        ` With rounding, ${sizeText(allocated)} is allocated; ${sizeText(reserved)} is reserved.`);
  }

  drawChosen() {
    const blocks = this.liveAmong(this.lit);
    this.chosen.hidden = !this.lit;
    this.chosen.replaceChildren();
    if (!this.lit) return;
    const names = [this.lamp && this.lamp.words, this.found && `“${this.search}”`];
    add(this.chosen, "b", "", names.filter(Boolean).join(", "));
    add(this.chosen, "span", "",
        `${sizeText(this.trace.bytesOf(blocks))} in ${countText(blocks.length, "tensor")}`);
    const then = changes => () => {
      this.set(changes);
      this.tabs.find(tab => tab.value === this.view).focus(); /* the button itself is gone */
    };
    if (this.view !== "tensors") addButton(this.chosen, "List them", then({view: "tensors"}));
    addButton(this.chosen, "Show all", then({light: "", search: ""}));
  }
}

async function drawTensors(figure, data, onChange) {
  const trace = await loadTrace(data.history);
  figure.moment = new Moment(figure, null, onChange);
  figure.moment.set({trace, event: trace.moments.event[0]});
}
