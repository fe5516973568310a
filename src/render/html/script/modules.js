/* The tree of modules, with what each holds. Repeated layers are one row until the reader asks for
 * each. */
/* global add, drawList, sumCells, SUM_COLUMNS */
/* exported ModuleView, foldedModules */

const OPEN_SHARE = 0.1; /* a row that holds this much of the total starts open */

/* By module, the first of those that are the same but for their layer's number. */
function foldedModules(trace) {
  if (trace.folded) return trace.folded;
  const firsts = new Map();
  trace.folded = [];
  for (const {id, parent, pattern} of trace.modules) {
    const key = `${parent ? trace.folded[parent] : ""} ${pattern}`;
    if (!firsts.has(key)) firsts.set(key, id);
    trace.folded.push(firsts.get(key));
  }
  return trace.folded;
}

class ModuleView {
  constructor(moment) {
    Object.assign(this, {moment, isFolded: true, opened: new Map()});
  }

  /* A bare snapshot's model is named after the call that holds the most of it now. */
  labelOf(module, blocks) {
    const {trace} = this.moment, {modules} = trace;
    const modelOf = id => modules[id].parent ? modelOf(modules[id].parent) : id;
    if (!module.parent) {
      const calls = trace.sum(blocks, label => modelOf(label.module) === module.id && label.caller);
      const [caller] = [...calls].filter(([caller]) => caller)
        .sort((a, b) => b[1].bytes - a[1].bytes)[0] || [];
      return caller || module.label || module.name;
    }
    const alike = this.isFolded && module.label !== module.pattern && module.pattern.endsWith("*")
      ? modules.filter(({id, parent}) => trace.folded[id] === module.id && parent === module.parent)
      : [];
    return alike.length < 2 ? module.label
      : `${module.label}-${alike.at(-1).label.match(/\d*$/)[0]}, ${alike.length} times`;
  }

  items(blocks) {
    const {moment} = this, {trace} = moment, folded = foldedModules(trace), items = [];
    const rowOf = id => this.isFolded ? folded[id] : id, children = new Map();
    const parentOf = id => trace.modules[id].parent ? rowOf(trace.modules[id].parent) : -1;
    const own = trace.sum(blocks, label => rowOf(label.module));
    const totals = trace.sumUpward(own, parentOf);
    /* In the model's order, and last what no module holds. */
    for (const id of [...totals.keys()].sort((a, b) => (a || Infinity) - (b || Infinity))) {
      if (!children.has(parentOf(id))) children.set(parentOf(id), []);
      children.get(parentOf(id)).push(id);
    }
    const largest = Math.max(0, ...(children.get(-1) || []).map(id => totals.get(id).bytes));
    const addRow = (id, depth) => {
      const module = trace.modules[id], sum = totals.get(id);
      const light = `${this.isFolded ? "modules" : "module"}:${id}`;
      const isOpen = children.has(id) &&
        (this.opened.has(id) ? this.opened.get(id) : sum.bytes >= OPEN_SHARE * moment.bytes);
      const item = {depth, isPicked: moment.light === light, pick: () => moment.toggleLight(light)};
      items.push({
        ...item, key: module.name, bytes: sum.bytes, isOpen,
        cells: [this.labelOf(module, blocks), module.type, ...sumCells(moment, sum, largest)],
        fold: children.has(id) && (() => this.change(() => this.opened.set(id, !isOpen))),
      });
      if (!isOpen) return;
      children.get(id).forEach(child => addRow(child, depth + 1));
      if (!own.has(id)) return;
      items.push({...item, key: `${module.name} itself`, bytes: own.get(id).bytes, depth: depth + 1,
                  isPicked: false,
                  cells: ["(itself)", "", ...sumCells(moment, own.get(id), largest)]});
    };
    (children.get(-1) || []).forEach(id => addRow(id, 0));
    return items;
  }

  change(action) {
    action();
    this.moment.set({});
  }

  draw(page, blocks) {
    const {trace} = this.moment, hadFocus = document.activeElement === this.box;
    if (this.trace !== trace) Object.assign(this, {trace, opened: new Map()});
    const columns = [{title: "module", kind: "name"}, {title: "type", kind: "faint"}];
    drawList(page, [...columns, ...SUM_COLUMNS], this.items(blocks));
    const title = page.querySelector("th");
    if (!title || foldedModules(trace).every((first, id) => first === id)) return;
    const choice = add(title, "label");
    this.box = Object.assign(add(choice, "input"), {type: "checkbox", checked: !this.isFolded});
    this.box.addEventListener("change", () =>
      this.change(() => { this.isFolded = !this.isFolded; }));
    choice.append("each layer");
    if (hadFocus) this.box.focus();
  }
}
