/* The allocator's segments, laid end to end like the words of a text, all to one scale.
 *
 * data.segments: {address, bytes, pieces: [[offset, bytes, name, category], ...]}; a free piece
 * has the category -1.
 * data.yardsticks: [[name, bytes, is refused], ...], drawn to the same scale. */
/* global add, addHints, sizeText, categoryLegend, legendEntry, showTips */
/* exported drawSegments */

const MAP_LINES = 16;

/* Draws the stretch of a segment that starts at `from` and is `bytes` long. */
function fillSegmentBox(box, data, segment, from, bytes) {
  const where = `segment of ${sizeText(segment.bytes)} at ${segment.address}`;
  box.tip = where;
  for (const [offset, size, name, number] of segment.pieces) {
    const start = Math.max(offset, from), end = Math.min(offset + size, from + bytes);
    if (end <= start) continue;
    const category = data.categories[number], piece = add(box, "i", category ? "" : "free");
    Object.assign(piece.style, {left: `${100 * (start - from) / bytes}%`,
                                width: `${100 * (end - start) / bytes}%`,
                                background: category ? category.colour : ""});
    piece.tip = category
      ? `${sizeText(size)} of ${category.name.replace(/_/g, " ")}\n${data.names[name]}\n${where}`
      : `${sizeText(size)} free\n${where}`;
  }
}

/* Each is as long as it would be among the segments, up to the length of them all. */
function drawYardsticks(figure, data, lineBytes) {
  for (const [name, bytes, isRefused] of data.yardsticks) {
    const area = add(figure, "div", "map yardstick");
    add(area, "b", "", `${name}: ${sizeText(bytes)}`);
    if (bytes > MAP_LINES * lineBytes) area.append(", more than all the segments");
    for (let left = Math.min(bytes, MAP_LINES * lineBytes); left > 0; left -= lineBytes) {
      add(add(area, "div"), "div", isRefused ? "refused" : "free").style.width =
        `${100 * Math.min(1, left / lineBytes)}%`;
    }
  }
}

function walkPieces(area) {
  const highlight = showTips(area), pieces = area.getElementsByTagName("i");
  let at = -1;
  area.setAttribute("aria-label", "Segments. Arrow keys read each piece.");
  area.addEventListener("keydown", event => {
    const offset = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (!offset || event.altKey) return;
    event.preventDefault();
    at = Math.max(0, Math.min(at + offset, pieces.length - 1));
    highlight(pieces[at]);
  });
}

function drawSegments(figure, data) {
  const total = data.segments.reduce((sum, segment) => sum + segment.bytes, 0);
  const lineBytes = total / MAP_LINES, gap = lineBytes * Math.min(0.005, 4 / data.segments.length);
  const legend = categoryLegend(figure, data.categories);
  legendEntry(add(legend, "span"), "free", null, "swatch free");
  add(legend, "span", "hint", `A full line is ${sizeText(lineBytes)}.`);
  const area = add(figure, "div", "map");
  let line, used = lineBytes;

  for (const segment of data.segments) {
    for (let from = 0; from < segment.bytes - 0.5;) {
      const left = segment.bytes - from;
      /* Only a long segment runs on into the next line. */
      if (used > 0.97 * lineBytes || (left < lineBytes / 4 && used + left > lineBytes)) {
        line = add(area, "div");
        used = 0;
      }
      const bytes = Math.min(left, lineBytes - used);
      const box = add(line, "div", `${from ? "continued" : ""} ${bytes < left ? "continues" : ""}`);
      box.style.left = `${100 * used / lineBytes}%`;
      box.style.width = `${100 * bytes / lineBytes}%`;
      if (bytes < lineBytes / 200) box.classList.add("tiny");
      fillSegmentBox(box, data, segment, from, bytes);
      from += bytes;
      used += bytes + gap;
    }
  }
  walkPieces(area);
  drawYardsticks(figure, data, lineBytes);
  addHints(figure, {keys: "Keys: ← → read each piece."});
}
