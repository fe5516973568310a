/* What mouse, fingers and keys do to a chart of a timeline. */
/* global add, place, showTips, sizeText */
/* exported listenToChart */

const LEAST_DRAG = 6; /* pixels; a finger picks as far to each side */
const LEAST_HEIGHT_DRAG = 40; /* a drag or pinch that is flatter leaves the heights alone */

function pressKey(timeline, chart, event) {
  const across = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  const upward = {ArrowDown: -1, ArrowUp: 1}[event.key];
  const factor = {"+": 0.5, "=": 0.5, "-": 2}[event.key];
  const [from, to] = timeline.window;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "0") timeline.showAll();
  else if (event.key === "Escape") timeline.moment.clear();
  else if (factor) timeline.zoom(factor);
  else if (across && event.shiftKey) timeline.pan(across * (to - from) / 4);
  else if (across) timeline.walk(chart, across);
  else if (upward && event.shiftKey) timeline.zoomHeights(0.5 ** upward);
  else if (upward && chart.trace) timeline.walkBands(chart, upward);
  else return;
  event.preventDefault();
}

function bandTip(chart, {x, y}) {
  const {trace} = chart, block = trace ? chart.blockAt(x, y) : -1;
  if (block < 0) return null;
  const label = trace.labelOf(block), category = trace.categories[label.category].name;
  return [trace.nameOf(label), [label.shape, label.dtype].filter(Boolean).join(" "),
          `${sizeText(trace.blocks.bytes[block])}, ${label.isLeak ? "leaked" : category}`]
    .filter(Boolean).join("\n");
}

/* One finger, at `still`, holds the picture while the other moves. */
function pinch(timeline, chart, still, before, after) {
  const apart = (pointer, axis) => Math.abs(pointer[axis] - still[axis]) + LEAST_DRAG;
  const factor = axis => apart(before, axis) / apart(after, axis);
  if (apart(after, "y") > LEAST_HEIGHT_DRAG) {
    timeline.zoomHeights(factor("y"), chart.bytesAt(still.y));
  }
  if (apart(after, "x") > apart(after, "y") / 2) {
    timeline.zoom(factor("x"), chart.stretchAt(still.x)[0]);
  }
}

/* The style sheet leaves one finger's upward swipes to the browser, which scrolls the page. */
function listenToChart(timeline, chart) {
  const {area} = chart, held = new Map(), selection = add(area, "div", "selection");
  const on = (type, listener) => area.addEventListener(type, listener, {passive: false});
  const xAt = pixel => chart.graph.toDataXCoord(pixel);
  const spotOf = event => {
    const box = area.getBoundingClientRect();
    return {x: event.clientX - box.left, y: event.clientY - box.top};
  };
  const isTall = (start, spot) => Math.abs(spot.y - start.y) >= LEAST_HEIGHT_DRAG;

  function drag(event, pointer, spot) {
    const {start, at} = pointer, other = [...held.values()].find(each => each !== pointer);
    const isTouch = event.pointerType === "touch";
    if (other) {
      pointer.does = other.does = "zoom";
      pinch(timeline, chart, other.at, at, spot);
    } else if (!pointer.does && Math.hypot(spot.x - start.x, spot.y - start.y) < LEAST_DRAG) {
      return;
    } else if (event.shiftKey || (isTouch && timeline.window !== timeline.whole)) {
      pointer.does = "pan";
      timeline.pan(xAt(at.x) - xAt(spot.x),
                   isTouch ? 0 : chart.bytesAt(at.y) - chart.bytesAt(spot.y));
    } else if (isTouch) {
      timeline.point(chart.stretchAt(spot.x, LEAST_DRAG));
    } else {
      pointer.does = "select";
      const [top, bottom] = isTall(start, spot) ? [start.y, spot.y] : [0, chart.frame.height];
      place(selection, {left: Math.min(spot.x, start.x), width: Math.abs(spot.x - start.x),
                        top: Math.min(top, bottom), height: Math.abs(bottom - top)});
    }
    pointer.at = spot;
  }

  function release(event, {does, start, at}) {
    const ends = (one, other) => [Math.min(one, other), Math.max(one, other)];
    if (!does) {
      const reach = event.pointerType === "touch" ? LEAST_DRAG : 0;
      timeline.pickStretch(chart, chart.stretchAt(at.x, reach), chart.blockAt(at.x, at.y));
    } else if (does === "select") {
      timeline.show(
        Math.abs(at.x - start.x) < LEAST_DRAG ? timeline.window : ends(xAt(start.x), xAt(at.x)),
        isTall(start, at) ? ends(chart.bytesAt(start.y), chart.bytesAt(at.y)) : timeline.heights);
    }
  }

  showTips(area, event => event.pointerType !== "touch" && bandTip(chart, spotOf(event)));
  area.ariaLabel = "Chart of memory. Left and right move the moment, up and down pick a tensor, " +
    "and plus and minus zoom.";
  on("focus", () => chart.readout.element.setAttribute("aria-live", "polite"));
  on("blur", () => chart.readout.element.removeAttribute("aria-live"));
  on("keydown", event => pressKey(timeline, chart, event));
  on("dblclick", () => timeline.showAll());
  on("touchmove", event => event.touches.length > 1 && event.cancelable && event.preventDefault());
  /* The click that follows a tap would land on the facts, which open over a phone's chart. */
  on("touchend", event => event.cancelable && event.preventDefault());
  on("wheel", event => {
    if (!event.ctrlKey && !event.metaKey) return;
    const {x, y} = spotOf(event), factor = 1.01 ** Math.max(-30, Math.min(event.deltaY, 30));
    event.preventDefault();
    timeline.zoomHeights(factor, chart.bytesAt(y));
    timeline.zoom(factor, xAt(x));
  });
  on("pointerdown", event => {
    if (event.button) return;
    held.set(event.pointerId, {start: spotOf(event), at: spotOf(event)});
    area.setPointerCapture(event.pointerId);
  });
  on("pointermove", event => held.has(event.pointerId)
    ? drag(event, held.get(event.pointerId), spotOf(event))
    : timeline.point(chart.stretchAt(spotOf(event).x)));
  on("pointerup", event => held.has(event.pointerId) && release(event, held.get(event.pointerId)));
  on("lostpointercapture", event => {
    held.delete(event.pointerId);
    place(selection, {width: 0, height: 0});
  });
  on("pointerleave", () => timeline.point(null));
  for (const {band, track} of chart.strips) {
    if (band !== chart.points.steps) continue;
    track.addEventListener("click", ({target: {span}}) => {
      if (!span) return;
      timeline.pickStep(span.label, chart);
      timeline.zoomToStep();
    });
  }
}
