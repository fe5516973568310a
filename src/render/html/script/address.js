/* The page's address keeps what the reader last did to a figure, so that it can be sent on:
 * "#figure=0&at=event:6200&axis=events&zoom=5800,6400&view=modules&light=modules:3". Moments are
 * written as --at takes them. An address is a stranger's text, so what does not fit is ignored. */
/* global lastAtMost */
/* exported addressOf, followAddress */

/* With their defaults. */
const MOMENT_FIELDS = {view: "tensors", light: "", search: "", tensor: -1};

function addressOf(figure, number) {
  const {timeline, moment} = figure, fields = {figure: number};
  if (timeline) {
    const {charts, active, axis, window, whole, heights} = timeline;
    fields.at = charts.map(({trace, points, picked}) => trace && points.events[picked] >= -1
      ? `event:${points.events[picked]}` : `time:${points.times[picked]}`);
    if (charts.length > 1) fields.chart = charts.indexOf(active);
    fields.axis = axis;
    if (window !== whole) fields.zoom = window.map(x => Number(x.toPrecision(11)));
    if (heights) fields.bytes = heights.map(Math.round);
  }
  for (const [name, usual] of Object.entries(MOMENT_FIELDS)) {
    if (moment[name] !== usual) fields[name] = moment[name];
  }
  return `#${new URLSearchParams(fields)}`.replace(/%3A/g, ":").replace(/%2C/g, ",");
}

function stretchIn(text) {
  const ends = (text || "").split(",").map(Number);
  return ends.length === 2 && ends.every(Number.isFinite) && ends[0] < ends[1] ? ends : null;
}

function followOnTimeline(timeline, fields) {
  const {charts, axisTexts} = timeline, moments = (fields.get("at") || "").split(",");
  charts.forEach((chart, i) => {
    const [kind, text] = (moments[i] || "").split(":"), value = Number(text);
    if (!Number.isFinite(value)) return;
    if (kind === "event" && chart.trace) chart.picked = chart.points.pointOf(value);
    if (kind === "time") chart.picked = Math.max(0, lastAtMost(chart.points.times, value));
  });
  if (Object.keys(axisTexts).includes(fields.get("axis"))) timeline.setAxis(fields.get("axis"));
  const active = charts[Number(fields.get("chart"))] || charts[0];
  timeline.pick(active, active.picked);
  timeline.show(stretchIn(fields.get("zoom")) || timeline.whole, stretchIn(fields.get("bytes")));
}

/* `fields` are the address's, as URLSearchParams. */
function followAddress({timeline, moment}, fields) {
  if (timeline) followOnTimeline(timeline, fields);
  if (!moment.trace) return;
  const view = fields.get("view"), tensor = parseInt(fields.get("tensor"));
  moment.set({
    view: Object.keys(moment.views).includes(view) ? view : MOMENT_FIELDS.view,
    light: fields.get("light") || "",
    search: fields.get("search") || "",
    tensor: tensor >= 0 && tensor < moment.trace.blocks.rows ? tensor : -1,
  });
}
