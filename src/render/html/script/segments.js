/* The allocator's segments at the moment, laid end to end like the words of a text, largest first
 * and all to one scale: a picture of fragmentation. */
/* global add, addHints, countText, sizeText, showTips, LEAK_COLOUR */
/* exported SegmentView */

const MAP_LINES = 14;
const THINNEST_PIECE = 1 / 400; /* of a line; thinner neighbours of one colour are drawn as one */

/* Gives {address, bytes}, by address. Expandable pages that touch make one segment. */
function segmentsAt(trace, event) {
  const sizes = new Map(), edges = new Map();
  for (const {event: at, address, change, is_expandable: isExpandable} of trace.segments) {
    if (at > event) break;
    const end = address + Math.abs(change);
    if (isExpandable) {
      edges.set(address, (edges.get(address) || 0) + Math.sign(change));
      edges.set(end, (edges.get(end) || 0) - Math.sign(change));
    } else if (change > 0) {
      sizes.set(address, change);
    } else {
      sizes.delete(address);
    }
  }
  const ends = [...edges.keys()].filter(address => edges.get(address)).sort((a, b) => a - b);
  for (let i = 0; i + 1 < ends.length; i += 2) sizes.set(ends[i], ends[i + 1] - ends[i]);
  return [...sizes].map(([address, bytes]) => ({address, bytes}))
    .sort((a, b) => a.address - b.address);
}

/* Gives each segment its `pieces`: {offset, bytes, block}, where a free one has no block. */
function fillSegments(segments, {trace, live}) {
  const {address, bytes, padding} = trace.blocks;
  const blocks = [...live].sort((a, b) => address[a] - address[b]);
  let next = 0;
  for (const segment of segments) {
    const pieces = segment.pieces = [];
    let reached = 0;
    const freeUpTo = offset => offset > reached &&
      pieces.push({offset: reached, bytes: offset - reached});
    for (; address[blocks[next]] < segment.address + segment.bytes; next++) {
      const block = blocks[next], offset = address[block] - segment.address;
      if (offset < 0) continue;
      freeUpTo(offset);
      pieces.push({offset, bytes: bytes[block] + padding[block], block});
      reached = offset + bytes[block] + padding[block];
    }
    freeUpTo(segment.bytes);
  }
}

class SegmentView {
  constructor(moment) {
    this.moment = moment;
  }

  begin(page) {
    this.sentence = add(page, "p");
    this.request = add(page, "div", "map request");
    const area = this.area = add(page, "div", "map"), pieces = area.getElementsByTagName("i");
    const highlight = showTips(area);
    const pick = piece => piece && piece.block >= 0 && this.moment.toggleTensor(piece.block);
    let at = -1;
    area.ariaLabel = "Segments. Arrow keys read each piece, and Enter picks its tensor.";
    area.addEventListener("click", event => pick(event.target));
    area.addEventListener("keydown", event => {
      const offset = {ArrowLeft: -1, ArrowRight: 1, Enter: 0}[event.key];
      if (offset === undefined || event.altKey) return;
      event.preventDefault();
      if (!offset) pick(pieces[at]);
      at = Math.max(0, Math.min(at + offset, pieces.length - 1));
      highlight(pieces[at]);
    });
    this.key = add(page, "p", "note");
    addHints(page, {keys: "Keys: ← → read each piece, Enter picks its tensor."});
  }

  /* It names no cause for an OOM: that takes the finding's evidence. */
  describe(segments, total, oom) {
    const free = segments.flatMap(({pieces}) => pieces.filter(({block}) => block === undefined));
    const largest = free.reduce((most, {bytes}) => Math.max(most, bytes), 0);
    this.sentence.textContent =
      `PyTorch holds ${sizeText(total)} in ${countText(segments.length, "segment")}. ` +
      `${sizeText(free.reduce((sum, {bytes}) => sum + bytes, 0))} of it is free, in ` +
      `${countText(free.length, "piece")}; the largest is ${sizeText(largest)}.` +
      (!oom ? "" : ` The request that failed was for ${sizeText(oom.request)}: no free piece ` +
        `${largest < oom.request ? "" : "that it could use "}was as large, and ` +
        (oom.room < 0 || oom.segment <= oom.room ? "PyTorch was refused a new segment."
          : `a new segment would have taken PyTorch ${sizeText(oom.segment - oom.room)} past ` +
            `${oom.limit}.`));
  }

  /* Draws the stretch of a segment that starts at `from` and is `bytes` long. */
  fillBox(box, segment, from, bytes) {
    const {trace, lit, tensor} = this.moment;
    const where = `segment of ${sizeText(segment.bytes)} at 0x${segment.address.toString(16)}`;
    let last = {};
    for (const {offset, bytes: size, block} of segment.pieces) {
      const start = Math.max(offset, from), end = Math.min(offset + size, from + bytes);
      if (end <= start) continue;
      const label = block >= 0 && trace.labelOf(block);
      const category = label && trace.categories[label.category];
      const look = !label ? "free" : block === tensor ? "picked"
        : lit && !lit[label.id] ? "unlit" : "";
      const isThin = Math.max(size, start - last.start) < THINNEST_PIECE * this.lineBytes;
      if (label && isThin && last.category === category && last.look === look) {
        last.piece.tip = `small tensors: ${category.name}\n${where}`;
      } else {
        last = {piece: add(box, "i", look), start, category, look};
        last.piece.block = block;
        last.piece.style.left = `${100 * (start - from) / bytes}%`;
        if (label) last.piece.style.background = label.isLeak ? LEAK_COLOUR : category.colour;
        last.piece.tip = !label ? `${sizeText(size)} free\n${where}`
          : `${trace.nameOf(label)}\n${sizeText(size)}, ${category.name}\n${where}`;
      }
      last.piece.style.width = `${100 * (end - last.start) / bytes}%`;
    }
  }

  addSegments(segments) {
    const {lineBytes} = this, gap = lineBytes * Math.min(0.005, 4 / segments.length);
    let line, used = lineBytes;
    for (const segment of segments) {
      for (let from = 0; from < segment.bytes - 0.5;) {
        const left = segment.bytes - from;
        /* Only a long segment runs on into the next line. */
        if (used > 0.97 * lineBytes || (left < lineBytes / 4 && used + left > lineBytes)) {
          line = add(this.area, "div");
          used = 0;
        }
        const bytes = Math.min(left, lineBytes - used);
        const box = add(line, "div", from ? "continued" : "");
        box.classList.toggle("continues", bytes < left);
        box.style.left = `${100 * used / lineBytes}%`;
        box.style.width = `${100 * bytes / lineBytes}%`;
        if (bytes < lineBytes / 200) box.classList.add("tiny");
        this.fillBox(box, segment, from, bytes);
        from += bytes;
        used += bytes + gap;
      }
    }
  }

  /* As long as it would be among the segments, up to the length of them all. */
  addRequest(bytes) {
    const {lineBytes} = this;
    for (let left = Math.min(bytes, MAP_LINES * lineBytes); left > 0; left -= lineBytes) {
      add(add(this.request, "div"), "div", "refused").style.width =
        `${100 * Math.min(1, left / lineBytes)}%`;
    }
    add(this.request, "p", "hint", bytes > MAP_LINES * lineBytes
      ? "The request is larger than all the segments:"
      : "The request, and on its scale the segments:");
  }

  draw(page) {
    const {trace, event} = this.moment, oom = trace.oomAt(event);
    const segments = Number.isNaN(event) ? [] : segmentsAt(trace, event);
    const total = segments.reduce((sum, {bytes}) => sum + bytes, 0);
    if (!page.firstChild) this.begin(page);
    this.lineBytes = total / MAP_LINES;
    fillSegments(segments, this.moment);
    this.describe(segments, total, oom);
    this.area.replaceChildren();
    this.request.replaceChildren();
    this.addSegments(segments.sort((a, b) => b.bytes - a.bytes));
    if (oom) this.addRequest(oom.request);
    this.key.textContent = `Each box is a segment, hatched where it is free, and a full line is ` +
      `${sizeText(this.lineBytes)}. A request needs one free piece, and a segment goes back to ` +
      "the driver only when it is empty.";
  }
}
