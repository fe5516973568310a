/* The buttons above a timeline, and those that lead to it from the findings. */
/* global add, addButton */
/* exported addTools, linkFindings */

const MOST_STEP_BUTTONS = 8; /* with more steps, one types the number */

function addGroup(tools, title) {
  return add(add(tools, "span", "choice", title), "span", "group");
}

/* Gives the function that shows which step's peak is picked; "" for none. */
function addStepChoice(tools, timeline, labels) {
  const group = addGroup(tools, "Peak of step"), pick = label => timeline.pickStep(label);
  if (labels.length <= MOST_STEP_BUTTONS) {
    const buttons = labels.map(label => addButton(group, label, () => pick(label)));
    return label => buttons.forEach(each => { each.ariaPressed = each.textContent === label; });
  }
  const move = by => {
    const {points, picked} = timeline.active, step = points.spanAt(points.steps, picked);
    const index = step ? labels.indexOf(step.label) + by : 0;
    pick(labels[Math.max(0, Math.min(index, labels.length - 1))]);
  };
  addButton(group, "‹", () => move(-1), "the step before");
  const box = Object.assign(add(group, "input"),
    {type: "number", ariaLabel: "step", min: labels[0], max: labels.at(-1)});
  box.addEventListener("change", () => pick(box.value));
  addButton(group, "›", () => move(1), "the next step");
  return label => { box.value = label; };
}

function lastOom(points) {
  const [point] = points.marks.filter(([, name]) => name === "OOM").pop() || [];
  return point;
}

/* Gives the function that brings them up to date. */
function addTools(tools, timeline) {
  const all = timeline.charts.map(chart => chart.points), moments = addGroup(tools, "Moment");
  const named = [["peak", points => points.peak], ["OOM", lastOom]]
    .filter(([, pointOf]) => all.some(points => pointOf(points) !== undefined))
    .map(([name, pointOf]) =>
      [addButton(moments, name, () => timeline.pickEach(pointOf)), pointOf]);
  const labels = new Set(
    all.flatMap(({steps}) => steps ? steps.spans.map(span => span.label) : []));
  const showStep = labels.size > 1 && addStepChoice(tools, timeline, [...labels]);

  const zooms = addGroup(tools, "Zoom");
  zooms.parentNode.classList.add("zooms");
  if (labels.size) addButton(zooms, "step", () => timeline.zoomToStep(), "zoom to this step");
  addButton(zooms, "+", () => timeline.zoom(0.5), "zoom in");
  addButton(zooms, "−", () => timeline.zoom(2), "zoom out");
  if (all.some(points => points.trace)) {
    addButton(zooms, "taller", () => timeline.zoomHeights(0.5), "make the bands taller");
  }
  addButton(zooms, "all", () => timeline.showAll());
  const axes = Object.keys(timeline.axisTexts), group = axes.length > 1 && addGroup(tools, "Axis");
  const axisButtons = group ? axes.map(axis => addButton(group, axis, () => timeline.setAxis(axis)))
    : [];

  return () => {
    const {points, picked} = timeline.active, step = points.spanAt(points.steps, picked);
    for (const [button, pointOf] of named) button.ariaPressed = pointOf(points) === picked;
    for (const button of axisButtons) button.ariaPressed = button.textContent === timeline.axis;
    if (!showStep) return;
    showStep(step && points.highest(step.first, step.last) === picked ? step.label : "");
  };
}

/* Each finding that a trace shows at some moment gets a button which goes there. */
function linkFindings(scope, timeline) {
  for (const item of scope.querySelectorAll(".prose li[data-kind]")) {
    const {kind, process} = item.dataset;
    const momentIn = ({trace}) => trace && trace.about.process === process &&
      (kind.startsWith("oom") ? trace.ooms.at(-1)
        : trace.findings.find(each => each.kind === kind));
    const chart = timeline.charts.find(momentIn);
    if (!chart) continue;
    const hasBlocks = chart.trace.labels.some(({findings}) => findings.includes(momentIn(chart)));
    const button = addButton(item, hasBlocks ? "Show its tensors" : "Show that moment", () => {
      timeline.pick(chart, chart.points.pointOf(momentIn(chart).event));
      timeline.moment.set({light: hasBlocks ? `finding:${kind}` : "", tensor: -1, view: "tensors"});
      chart.area.focus({preventScroll: true});
      chart.element.scrollIntoView();
    });
    button.className = "aside";
    item.prepend(button);
  }
}
