/* What the figures share. The scripts are joined into one, in which this comes first.
 * Text from a recording enters the page only as text nodes and attribute values. */
/* exported add, unitFor, sizeText, shareText, legendEntry, categoryLegend, inkOn, showTips */
"use strict";

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  return element;
}

function unitFor(bytes) {
  const names = ["B", "KiB", "MiB", "GiB", "TiB"];
  let power = 0;
  while (power < names.length - 1 && bytes >= 1024 ** (power + 1)) power++;
  return {name: names[power], bytes: 1024 ** power};
}

function sizeText(bytes) {
  if (bytes === null) return "-";
  const unit = unitFor(bytes), number = bytes / unit.bytes;
  return `${number.toFixed(unit.bytes === 1 ? 0 : number >= 100 ? 1 : 2)} ${unit.name}`;
}

function shareText(bytes, total) {
  return `${sizeText(bytes)} (${(100 * bytes / total).toFixed(1)}%)`;
}

/* Gives the swatch. */
function legendEntry(entry, name, colour, className) {
  const swatch = add(entry, "i", className || "swatch");
  if (colour) swatch.style.background = colour;
  entry.append(name);
  return swatch;
}

function categoryLegend(figure, categories) {
  const legend = add(figure, "div", "legend");
  for (const {name, colour} of [...categories].sort((a, b) => a.order - b.order)) {
    legendEntry(add(legend, "span"), name.replace(/_/g, " "), colour);
  }
  return legend;
}

/* Black or white, whichever reads better on "#rrggbb". */
function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map(at => parseInt(colour.substr(at, 2), 16) / 255);
  return 0.2126 * red ** 2.2 + 0.7152 * green ** 2.2 + 0.0722 * blue ** 2.2 > 0.18
    ? "#000" : "#fff";
}

/* Shows the `tip` of whatever the pointer is over within `area`. */
function showTips(area) {
  const tip = add(document.body, "div", "tip");
  tip.hidden = true;
  area.addEventListener("mousemove", event => {
    tip.hidden = !event.target.tip;
    if (tip.hidden) return;
    tip.textContent = event.target.tip;
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    const below = event.clientY + 18 + tip.offsetHeight < window.innerHeight;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, room))}px`;
    tip.style.top = `${event.clientY + (below ? 18 : -8 - tip.offsetHeight)}px`;
  });
  area.addEventListener("mouseleave", () => { tip.hidden = true; });
}
