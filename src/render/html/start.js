/* Draws each figure from the JSON inside it, and fits figures and tables to screen and paper. */
/* global drawTimeline, drawIcicle, drawSegments, fitTables */

const painters = {timeline: drawTimeline, icicle: drawIcicle, segments: drawSegments};
const resizers = Array.from(document.querySelectorAll("figure"), figure =>
  painters[figure.className](figure, JSON.parse(figure.querySelector("script").textContent)));
let unfolded = [], fittedWidth = window.innerWidth;

fitTables();
document.addEventListener("toggle", fitTables, true);
/* A phone's address bar changes the height at every scroll. */
window.addEventListener("resize", () => {
  if (fittedWidth !== window.innerWidth) fitTables();
  fittedWidth = window.innerWidth;
});

/* Charts and tables are laid out in pixels, so they get the paper's width before printing starts.
 * Nobody can unfold a table on paper. */
for (const event of ["beforeprint", "afterprint"]) {
  window.addEventListener(event, () => {
    const printing = event === "beforeprint";
    if (printing) unfolded = document.querySelectorAll("details.rows:not([open])");
    unfolded.forEach(details => { details.open = printing; });
    document.body.classList.toggle("printing", printing);
    resizers.filter(Boolean).forEach(resize => resize());
    fitTables();
  });
}
