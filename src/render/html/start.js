/* Draws each figure from the JSON inside it. */
/* global drawTimeline, drawIcicle, drawSegments */

const painters = {timeline: drawTimeline, icicle: drawIcicle, segments: drawSegments};
const resizers = Array.from(document.querySelectorAll("figure"), figure =>
  painters[figure.className](figure, JSON.parse(figure.querySelector("script").textContent)));

/* A chart is laid out in pixels, so it is given the paper's width before printing starts. */
for (const event of ["beforeprint", "afterprint"]) {
  window.addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    resizers.filter(Boolean).forEach(resize => resize());
  });
}
