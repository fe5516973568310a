/* The stack of a chart, painted pixel by pixel. With a trace, each block is a band from its birth
 * to its death, among those of its category and above the older ones. So the categories and the
 * tensors are one picture, in which bands that are too thin to tell apart merge. */
/* global lastAtMost */
/* exported Bands */

/* Blocks below this share of the peak have no band, and lie merged on top of their category. That
 * bounds the work for a column of pixels. */
const SMALLEST_BAND = 1 / 8192;
const SHADES = [0, 0.2, -0.09]; /* toward white or black, for neighbours in turn */
/* In pixels. Thinner neighbours share a shade while they are no higher than that together. */
const LEAST_SHADED = {width: 5, height: 4}, LEAST_NAMED = {width: 90, height: 15};
const LEAK_COLOUR = "#d0263c";
const UNLIT_ALPHA = 46, EDGE_ALPHA = 110;

/* ImageData holds a pixel as R, G, B, A; read as one little-endian number. */
function pixelOf(colour, shade = 0) {
  const [red, green, blue] = [1, 3, 5].map(at => {
    const level = parseInt(colour.substr(at, 2), 16);
    return Math.round(level + shade * (shade > 0 ? 255 - level : level));
  });
  return 255 << 24 | blue << 16 | green << 8 | red;
}

function withAlpha(pixel, alpha) {
  return pixel & 0xffffff | alpha << 24;
}

/* Columns of pixels on which bytes are laid from the bottom up. */
class Pile {
  constructor(width, rows, low, high) {
    Object.assign(this, {width, rows, low, rowsPerByte: rows / (high - low)});
    this.image = new ImageData(width, rows);
    this.pixels = new Int32Array(this.image.data.buffer);
    this.owners = new Int32Array(width * rows); /* a pixel's block, plus one */
    this.tops = new Float64Array(width);
    /* Where the lit blocks of a column are all thinner than a pixel, they still get one. */
    this.litRows = new Float64Array(width).fill(NaN);
    this.litPixels = new Int32Array(width);
  }

  /* The band's lowest row gets `edge`. */
  lay(first, end, bytes, block, pixel, edge, isLit) {
    const {tops, low, rowsPerByte, rows, width, pixels, owners, litRows} = this;
    for (let column = first; column < end; column++) {
      const from = Math.floor((tops[column] - low) * rowsPerByte + 0.5);
      const to = Math.floor(((tops[column] += bytes) - low) * rowsPerByte + 0.5);
      for (let row = from > 0 ? from : 0; row < to && row < rows; row++) {
        const at = (rows - 1 - row) * width + column;
        pixels[at] = row === from ? edge : pixel;
        owners[at] = block + 1;
      }
      if (!isLit || litRows[column] === Infinity) continue;
      litRows[column] = to > from ? Infinity : from;
      this.litPixels[column] = pixel;
    }
  }

  finish(canvas) {
    const {width, rows} = this;
    this.litRows.forEach((row, at) => {
      if (row >= 0 && row < rows) this.pixels[(rows - 1 - row) * width + at] = this.litPixels[at];
    });
    Object.assign(canvas, {width, height: rows}).getContext("2d").putImageData(this.image, 0, 0);
  }
}

class Bands {
  constructor(canvas, points) {
    const trace = points.trace;
    Object.assign(this, {canvas, points, trace});
    if (trace) this.leastBytes = SMALLEST_BAND * points.heights[points.peak];
  }

  /* The blocks at an event from the bottom up, each as {block, base}, the bytes below it. */
  stackAt(event) {
    const {trace} = this, {bytes} = trace.blocks;
    const placeOf = block => 2 * this.points.parts.indexOf(
      trace.categories[trace.labelOf(block).category]) + (bytes[block] < this.leastBytes);
    let top = 0;
    return trace.liveAt(event).sort((a, b) => placeOf(a) - placeOf(b) || a - b)
      .map(block => ({block, base: (top += bytes[block]) - bytes[block]}));
  }

  /* `columns` has the point that each column of pixels shows, or -1. The picture is `height` pixels
   * high, and reaches from `low` to `high` bytes. */
  setView(columns, height, low, high) {
    Object.assign(this, {columns, height, low, high, perByte: height / (high - low)});
    if (!this.trace) return;
    const {traced} = this.points, {born, dies, label, rows} = this.trace.blocks;
    let last = -Infinity;
    const events = Float64Array.from(columns, point => last =
      point >= traced[0] && point <= traced[1] ? this.points.events[point]
        : last > -Infinity ? Infinity : last);
    /* By category, each block that shows as three numbers: itself, its first column and its end. */
    this.shown = this.trace.categories.map(() => []);
    const lists = this.trace.labels.map(({category}) => this.shown[category]);
    for (let block = 0, first = 0; block < rows; block++) {
      while (first < events.length && events[first] < born[block]) first++;
      if (first === events.length || events[first] >= dies[block]) continue;
      lists[label[block]].push(block, first, lastAtMost(events, dies[block] - 1) + 1);
    }
  }

  /* The block under a pixel of the picture; -1 for none. */
  blockAt(x, y) {
    const {owners, width, rows} = this.pile, row = Math.floor(y * rows / this.height);
    return x >= 0 && x < width ? (owners[row * width + Math.floor(x)] || 0) - 1 : -1;
  }

  /* From the top of the picture. */
  pixelsDownTo(bytes) {
    return (this.high - bytes) * this.perByte;
  }

  /* `lit` says by label whether a block is in the light, or is null if all are. Gives the bands
   * that have room for their names, each as {block, x, y, width}. */
  paint(lit) {
    const rows = Math.max(1, Math.round(this.height * window.devicePixelRatio));
    const pile = this.pile = new Pile(this.columns.length, rows, this.low, this.high);
    Object.assign(this, {named: [], floors: new Map()});
    for (const part of this.points.parts) {
      const pixel = pixelOf(part.colour);
      this.floors.set(part.id, pile.tops.slice());
      if (this.trace) this.paintCategory(part, lit);
      else this.columns.forEach((point, at) =>
        pile.lay(at, at + 1, part.bytes[point] || 0, -1, pixel, pixel, false));
    }
    pile.finish(this.canvas);
    return this.named;
  }

  paintCategory({id, colour}, lit) {
    const {trace: {blocks, labels}, pile, perByte, leastBytes} = this, shown = this.shown[id];
    const shades = [colour, LEAK_COLOUR].map(each => SHADES.map(shade => pixelOf(each, shade)));
    /* The changes of the small blocks' bytes from column to column: by leak, then by light. */
    const merged = [0, 1, 2, 3].map(() => new Float64Array(pile.width + 1));
    for (let i = 0, turn = 0, shadedHeight = 0; i < shown.length; i += 3) {
      const block = shown[i], first = shown[i + 1], end = shown[i + 2], label = blocks.label[block];
      const bytes = blocks.bytes[block], height = bytes * perByte;
      const leak = labels[label].isLeak ? 1 : 0, unlit = lit && !lit[label] ? 1 : 0;
      if (bytes < leastBytes) {
        merged[2 * leak + unlit][first] += bytes;
        merged[2 * leak + unlit][end] -= bytes;
        continue;
      }
      const isShaded = end - first >= LEAST_SHADED.width;
      if (isShaded && (shadedHeight += height) > LEAST_SHADED.height) {
        turn = (turn + 1) % SHADES.length;
        shadedHeight = height;
      }
      const pixel = withAlpha(shades[leak][isShaded ? turn : 0], unlit ? UNLIT_ALPHA : 255);
      const hasEdge = isShaded && !unlit && height > LEAST_SHADED.height + 1;
      if (!unlit && height >= LEAST_NAMED.height) this.findRoomForName(block, first, end, bytes);
      pile.lay(first, end, bytes, block, pixel, hasEdge ? withAlpha(pixel, EDGE_ALPHA) : pixel,
               lit !== null && !unlit);
    }
    merged.forEach((changes, kind) => {
      const pixel = withAlpha(shades[kind >> 1][0], kind & 1 ? UNLIT_ALPHA : 255);
      for (let at = 0, sum = 0; at < pile.width; at++) {
        sum += changes[at];
        if (sum > 0) pile.lay(at, at + 1, sum, -1, pixel, pixel, lit !== null && !(kind & 1));
      }
    });
  }

  /* A band sinks and rises with those below it, so its name goes where it is level for longest. */
  findRoomForName(block, first, end, bytes) {
    const {tops} = this.pile, slack = (bytes - (LEAST_NAMED.height - 2) / this.perByte) / 2;
    let best = {width: 0};
    for (let from = first, to = first; from < end; from = to) {
      while (to < end && Math.abs(tops[to] - tops[from]) <= slack) to++;
      const y = this.pixelsDownTo(tops[from] + bytes / 2);
      if (to - from > best.width && y > 8 && y < this.height - 8) {
        best = {block, x: from, y, width: to - from};
      }
    }
    if (best.width >= LEAST_NAMED.width) this.named.push(best);
  }

  /* The edge of a block's band as an SVG path; empty if it does not show. */
  outlineOf(block) {
    const {bytes} = this.trace.blocks, {category} = this.trace.labelOf(block);
    const shown = this.shown[category], floor = this.floors.get(category);
    const below = new Float64Array(floor.length + 1);
    const isSmall = each => bytes[each] < this.leastBytes;
    let first = 0, end = 0, lower = "", upper = "";
    for (let i = 0; i < shown.length; i += 3) {
      const other = shown[i];
      if (other === block) [first, end] = [shown[i + 1], shown[i + 2]];
      if ((isSmall(other) - isSmall(block) || other - block) >= 0) continue;
      below[shown[i + 1]] += bytes[other];
      below[shown[i + 2]] -= bytes[other];
    }
    for (let column = 0, sum = 0; column < end; column++) {
      const base = floor[column] + (sum += below[column]);
      if (column < first) continue;
      lower += `${lower ? "V" : `M${column} `}${this.pixelsDownTo(base).toFixed(1)}h1`;
      upper = `V${this.pixelsDownTo(base + bytes[block]).toFixed(1)}h-1${upper}`;
    }
    return lower && `${lower}${upper}Z`;
  }
}
