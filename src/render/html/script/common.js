/* What the figures share. The scripts are joined into one, in which this comes first.
 * Text from a recording enters the page only as text nodes and attribute values. */
/* exported add, addButton, addHints, addSwatch, lastAtMost, unitFor, sizeText, percentText,
   countText, inkOn, showTips */
"use strict";

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  return element;
}

/* `label` is for a button whose name is only a sign. */
function addButton(parent, name, action, label) {
  const button = add(parent, "button", "", name);
  if (label) button.ariaLabel = button.title = label;
  button.addEventListener("click", action);
  return button;
}

/* The style sheet shows the one for the reader's device. */
function addHints(figure, hints) {
  const line = add(figure, "p", "hint how");
  for (const [device, hint] of Object.entries(hints)) add(line, "span", device, hint);
}

/* The last index whose value is at most `x`; -1 if there is none. */
function lastAtMost(values, x) {
  let low = -1, high = values.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] <= x) low = middle;
    else high = middle;
  }
  return low;
}

/* That of --units, if the page was made with it and the size would not read 0.00. */
function unitFor(bytes) {
  const asked = document.querySelector("main").dataset;
  if (asked.unit && !(bytes && 100 * bytes < asked.unitBytes)) {
    return {name: asked.unit, bytes: Number(asked.unitBytes)};
  }
  const names = ["B", "KiB", "MiB", "GiB", "TiB"];
  let power = 0;
  while (power < names.length - 1 && bytes >= 1024 ** (power + 1)) power++;
  return {name: names[power], bytes: 1024 ** power};
}

/* To the digit as the program writes it: C rounds an exact half to the even side. */
function sizeText(bytes) {
  if (bytes === null || Number.isNaN(bytes)) return "-";
  const unit = unitFor(bytes), number = bytes / unit.bytes;
  const decimals = unit.bytes === 1 || !bytes ? 0 : number >= 100 ? 1 : number >= 0.1 ? 2 : 3;
  const roundsDown = bytes * 10 ** decimals % (2 * unit.bytes) === unit.bytes / 2;
  return `${(roundsDown ? number - 0.1 ** (decimals + 1) : number).toFixed(decimals)} ${unit.name}`;
}

function percentText(bytes, total) {
  return `${(100 * bytes / Math.max(total, 1)).toFixed(1)}%`;
}

function countText(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function addSwatch(parent, colour, className = "") {
  const swatch = add(parent, "i", `swatch ${className}`);
  if (colour) swatch.style.background = colour;
  return swatch;
}

/* Black or white, whichever reads better on "#rrggbb". */
function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map(at => parseInt(colour.substr(at, 2), 16) / 255);
  return 0.2126 * red ** 2.2 + 0.7152 * green ** 2.2 + 0.0722 * blue ** 2.2 > 0.18
    ? "#000" : "#fff";
}

/* Shows what `tipOf(pointer event)` says of the place that a mouse is over or a finger taps. For
 * keys, it gives a function that moves the highlight to an element and shows that one's `tip`. */
function showTips(area, tipOf = event => event.target.tip) {
  const tip = document.querySelector(".tip") || add(document.body, "div", "tip");
  let current = null;

  function show(text, x, y) {
    tip.hidden = !text;
    if (!text) return;
    tip.textContent = text;
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    const below = y + 18 + tip.offsetHeight < window.innerHeight;
    tip.style.left = `${window.scrollX + Math.max(0, Math.min(x + 12, room))}px`;
    tip.style.top = `${window.scrollY + y + (below ? 18 : -8 - tip.offsetHeight)}px`;
  }

  function highlight(element) {
    if (current) current.classList.remove("current");
    current = element;
    if (!element) return show(null);
    element.classList.add("current");
    element.scrollIntoView({block: "nearest"});
    const box = element.getBoundingClientRect();
    show(element.tip, box.left, box.top + 6);
  }

  tip.setAttribute("role", "status");
  show(null);
  area.tabIndex = 0;
  area.setAttribute("role", "application");
  area.addEventListener("pointermove", event =>
    show(!event.buttons && tipOf(event), event.clientX, event.clientY));
  area.addEventListener("pointerup", event => show(tipOf(event), event.clientX, event.clientY));
  area.addEventListener("pointerleave", event => event.pointerType === "touch" || show(null));
  area.addEventListener("pointercancel", () => show(null));
  area.addEventListener("blur", () => highlight(null));
  return highlight;
}
