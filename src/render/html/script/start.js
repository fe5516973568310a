/* Draws each figure from the JSON inside it once it is unfolded, follows the address, and fits
 * figures and tables to screen and paper. */
/* global drawTimeline, drawTensors, fitTables, copyCards, addCopyButtons, addressOf, followAddress,
   add */

const PAINTERS = {timeline: drawTimeline, tensors: drawTensors};
const ADDRESS_DELAY_MS = 150; /* browsers refuse an address that changes with each move of a drag */
const figures = Array.from(document.querySelectorAll("figure"));
let unfolded = [], fittedWidth = window.innerWidth, addressTimer;

function keepAddress(figure) {
  clearTimeout(addressTimer);
  /* A notebook's frame has no address of its own. */
  if (location.protocol === "about:") return;
  addressTimer = setTimeout(() => history.replaceState(
    null, "", addressOf(figure, figures.indexOf(figure))), ADDRESS_DELAY_MS);
}

async function drawFigure(figure) {
  const data = JSON.parse(figure.querySelector("script").textContent);
  if (!window.DecompressionStream && document.getElementById("history0")) {
    return add(figure, "p", "note", "This figure needs a browser of 2023 or later.");
  }
  await PAINTERS[figure.className](figure, data, () => keepAddress(figure));
  if (!figure.moment.trace) return;
  figure.closest(".run, main").querySelectorAll(".stand-in").forEach(part => part.remove());
}

function drawUnfolded() {
  return Promise.all(figures.filter(figure => !figure.closest("details:not([open])"))
    .map(figure => figure.drawn = figure.drawn || drawFigure(figure)));
}

function unfoldTo(element) {
  for (let fold = element; (fold = fold.closest("details")); fold = fold.parentNode) {
    fold.open = true;
  }
}

async function goToAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const figure = fields.has("figure") && figures[Number(fields.get("figure"))];
  if (figure) unfoldTo(figure);
  await drawUnfolded();
  if (!figure || !figure.moment) return;
  followAddress(figure, fields);
  figure.scrollIntoView();
}

function eachChart(action) {
  figures.flatMap(figure => figure.charts || []).forEach(action);
}

/* The links scroll without touching the address, which keeps the moment. */
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", event => {
    const part = document.getElementById(link.getAttribute("href").slice(1));
    event.preventDefault();
    unfoldTo(part.querySelector(".part") || part);
    part.tabIndex = -1;
    part.focus({preventScroll: true});
    part.scrollIntoView();
  });
}

document.addEventListener("copy", copyCards);
document.addEventListener("toggle", () => {
  fitTables();
  eachChart(chart => chart.area.offsetWidth && chart.graph.resize());
  window.drawn = drawUnfolded();
}, true);
window.addEventListener("hashchange", () => { window.drawn = goToAddress(); });
/* A phone's address bar changes the height at every scroll. */
window.addEventListener("resize", () => {
  if (fittedWidth !== window.innerWidth) fitTables();
  fittedWidth = window.innerWidth;
});

/* Charts and tables are laid out in pixels, so they get the paper's width before printing starts.
 * Nobody can unfold a table on paper. A run that was never opened stays as its one sentence. */
for (const event of ["beforeprint", "afterprint"]) {
  window.addEventListener(event, () => {
    const printing = event === "beforeprint";
    if (printing) unfolded = document.querySelectorAll("details:is(.rows, .part):not([open])");
    unfolded.forEach(details => { details.open = printing; });
    document.body.classList.toggle("printing", printing);
    eachChart(chart => chart.area.offsetWidth && chart.graph.resize());
    fitTables();
  });
}

fitTables();
addCopyButtons();
window.drawn = goToAddress(); /* tests and the benchmark wait for it */
