/* One allocator's history, from the tables that report/history/ makes. A block is its row's number.
 *
 * moments: event, time_us, reserved; the events at which the page can stop, in order.
 * blocks: born, life, pending (events between the request to free it and its end), bytes, padding,
 *   address, label; in order of birth. One that is never freed lives to `about.events`.
 * labels: category, module and frame (rows of those tables), findings (a bit for each), and text.
 * segments: event, address, change, is_expandable.
 * steps, spans, thinned: from event `first` to `last`. ooms, findings: each at an `event`. */
/* global unpackTables, lastAtMost */
/* exported loadTrace */

function rowsOf({rows, ...columns}) {
  const entries = Object.entries(columns);
  return Array.from({length: rows}, (_, id) => {
    const row = {id};
    for (const [name, cells] of entries) row[name] = cells[id];
    return row;
  });
}

class Trace {
  constructor({moments, blocks, steps, spans, thinned, ...tables}, notes) {
    Object.assign(this, {moments, blocks, steps, spans, thinned, notes});
    for (const [name, table] of Object.entries(tables)) this[name] = rowsOf(table);
    [this.about] = this.about;
    blocks.label = new Int32Array(blocks.label);
    blocks.dies = blocks.life.map((life, block) => blocks.born[block] + life);
    for (const label of this.labels) {
      label.findings = this.findings.filter((finding, i) => label.findings >> finding.bit & 1 &&
        this.findings.findIndex(other => other.bit === finding.bit) === i);
      label.isLeak = label.findings.some(finding => finding.kind === "leak");
      this.categories[label.category].isUsed = true;
      this.categories[label.category].leaks |= label.isLeak;
    }
  }

  labelOf(block) {
    return this.labels[this.blocks.label[block]];
  }

  /* Just after the event, in order of birth. */
  liveAt(event) {
    const {born, dies} = this.blocks, live = [];
    for (let block = 0, last = lastAtMost(born, event); block <= last; block++) {
      if (dies[block] > event) live.push(block);
    }
    return live;
  }

  /* Sums blocks under the keys that `keyOf(label)` gives: {bytes, count, byCategory, label}. */
  sum(blocks, keyOf) {
    const sums = new Map();
    for (const block of blocks) {
      const label = this.labelOf(block), key = keyOf(label);
      if (!sums.has(key)) sums.set(key, this.emptySum(label));
      const sum = sums.get(key);
      sum.count++;
      sum.bytes += this.blocks.bytes[block];
      sum.byCategory[label.category] += this.blocks.bytes[block];
    }
    return sums;
  }

  emptySum(label) {
    return {bytes: 0, count: 0, byCategory: this.categories.map(() => 0), label};
  }

  /* Gives the sum of each row of a tree, with those of the rows below it. `sums` are by row, and
   * `parentOf` gives -1 at the top. */
  sumUpward(sums, parentOf) {
    const totals = new Map();
    for (const [start, {bytes, count, byCategory}] of sums) {
      for (let row = start; row >= 0; row = parentOf(row)) {
        if (!totals.has(row)) totals.set(row, this.emptySum());
        const total = totals.get(row);
        total.bytes += bytes;
        total.count += count;
        for (let i = 0; i < byCategory.length; i++) total.byCategory[i] += byCategory[i];
      }
    }
    return totals;
  }

  bytesOf(blocks) {
    return blocks.reduce((sum, block) => sum + this.blocks.bytes[block], 0);
  }

  /* The requested bytes at each of the moments. */
  totals() {
    const {born, dies, bytes, rows} = this.blocks;
    const changes = new Float64Array(this.about.events + 2); /* from event -1 on */
    for (let block = 0; block < rows; block++) {
      changes[born[block] + 1] += bytes[block];
      changes[dies[block] + 1] -= bytes[block];
    }
    for (let i = 1; i < changes.length; i++) changes[i] += changes[i - 1];
    return this.moments.event.map(event => changes[event + 1]);
  }

  /* The frames of a label's stack, outermost first. */
  stackOf(label) {
    const frames = [];
    for (let at = label.frame; at >= 0; at = this.frames[at].parent) frames.push(this.frames[at]);
    return frames.reverse();
  }

  nameOf(label) {
    return label.tensor || label.line;
  }

  /* A bare snapshot names a model after the line that called it for this very block. */
  moduleOf(label) {
    if (!label.module) return null;
    const name = this.modules[label.module].name;
    let model = this.modules[label.module];
    while (model.parent) model = this.modules[model.parent];
    return label.caller && name.startsWith(model.name)
      ? label.caller + name.slice(model.name.length) : name;
  }

  /* The row of a table of stretches that holds the event; -1 if none does. */
  rowAt(stretches, event) {
    const row = lastAtMost(stretches.first, event);
    return row >= 0 && event <= stretches.last[row] ? row : -1;
  }

  /* "step 2, backward"; empty if that is not known. */
  placeOf(event) {
    const step = this.rowAt(this.steps, event) + 1;
    const phase = this.spans.phase[this.rowAt(this.spans, event)];
    return [step && `${this.about.step_name} ${step}`,
            phase === "between" ? "between passes" : phase].filter(Boolean).join(", ");
  }

  oomAt(event) {
    return this.ooms.find(oom => oom.event === event);
  }

  /* "the peak", "the OOM", "the step's peak"; null for a moment without a name. */
  titleOf(event) {
    if (this.oomAt(event)) return "the OOM";
    if (event === this.about.peak) return this.about.peak_name;
    return this.steps.peak[this.rowAt(this.steps, event)] === event ? "the step's peak" : null;
  }
}

const loadedTraces = new Map();

function loadTrace(number) {
  if (!loadedTraces.has(number)) {
    const data = JSON.parse(document.getElementById(`history${number}`).textContent);
    loadedTraces.set(number, unpackTables(data).then(tables => new Trace(tables, data.notes)));
  }
  return loadedTraces.get(number);
}
