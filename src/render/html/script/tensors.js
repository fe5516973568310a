/* The list of the live tensors, sorted by any column. */
/* global add, addSwatch, sizeText, drawList, ROWS_AT_ONCE, LEAK_COLOUR */
/* exported TensorView */

/* "h.3.mlp: saved by Gelu" need not repeat the module's column. */
function shortName(label, trace) {
  const prefix = `${trace.moduleOf(label)}: `, name = label.tensor;
  return name && name.startsWith(prefix) ? name.slice(prefix.length) : name;
}

/* Each has the text of a label, or the figure of a block and its `words`. */
const TENSOR_COLUMNS = [
  {title: "name", kind: "cut wide name", text: shortName},
  {title: "category", text: (label, trace) => trace.categories[label.category].name},
  {title: "shape", text: label => label.shape},
  {title: "type", kind: "minor", text: label => label.dtype},
  {title: "operator", kind: "cut minor", text: label => label.op || label.maker},
  {title: "module", kind: "cut wide minor", text: (label, trace) => trace.moduleOf(label)},
  {title: "line", kind: "cut wide", text: label => label.line},
  {title: "made at", kind: "figure minor", figure: "born",
   words: event => event < 0 ? "-" : `${event}`},
  {title: "size", kind: "figure", figure: "bytes", words: sizeText},
];

class TensorView {
  constructor(moment) {
    Object.assign(this, {moment, sorted: TENSOR_COLUMNS.at(-1), sign: -1, rows: ROWS_AT_ONCE});
  }

  /* Texts sort with their numbers as numbers, and what has none comes last. */
  sort(blocks) {
    const {trace} = this.moment, {figure, text} = this.sorted, {bytes, label} = trace.blocks;
    let keyOf = block => trace.blocks[figure][block];
    if (text) {
      const texts = new Map(blocks.map(block => [label[block], text(trace.labelOf(block), trace)]));
      const ranks = new Map([...new Set(texts.values())].filter(Boolean)
        .sort(new Intl.Collator("en", {numeric: true}).compare).map((each, rank) => [each, rank]));
      ranks.set(null, this.sign * ranks.size);
      keyOf = block => ranks.get(texts.get(label[block]) || null);
    }
    return [...blocks].sort((a, b) =>
      this.sign * (keyOf(a) - keyOf(b)) || bytes[b] - bytes[a] || a - b);
  }

  cellOf(column, block) {
    const {trace} = this.moment, label = trace.labelOf(block);
    if (column.figure) return column.words(trace.blocks[column.figure][block]);
    const text = column.text(label, trace);
    if (column.title !== "category") return text;
    const cell = document.createDocumentFragment();
    addSwatch(cell, label.isLeak ? LEAK_COLOUR : trace.categories[label.category].colour);
    cell.append(text);
    if (label.isLeak) add(cell, "mark", "", "leak");
    return cell;
  }

  draw(page) {
    const {moment} = this, {trace} = moment, blocks = this.sort(moment.liveAmong(moment.lit));
    const then = changes => () => {
      Object.assign(this, changes);
      this.draw(page);
    };
    const columns = TENSOR_COLUMNS.filter(({text, figure}) => text
      ? trace.labels.some(label => text(label, trace)) : figure !== "born" || trace.about.events);
    drawList(page, columns.map(column => ({
      ...column,
      order: column === this.sorted && (this.sign > 0 ? "ascending" : "descending"),
      sort: then({sorted: column,
                  sign: column === this.sorted ? -this.sign : column.figure === "bytes" ? -1 : 1}),
    })), blocks.slice(0, this.rows).map(block => ({
      key: block,
      bytes: trace.blocks.bytes[block],
      cells: columns.map(column => this.cellOf(column, block)),
      isPicked: block === moment.tensor,
      pick: () => moment.toggleTensor(block),
    })), {count: blocks.length - this.rows, show: then({rows: 3 * this.rows})});
  }
}
