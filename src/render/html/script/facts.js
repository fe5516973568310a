/* All that is known of the picked tensor, with its stack. */
/* global add, addButton, sizeText, percentText */
/* exported drawFacts */

function addFact(list, title, text) {
  if (!text) return null;
  add(list, "dt", "", title);
  return add(list, "dd", "", text);
}

/* An event within the trace is a button that goes there. */
function addEventFact(list, title, {trace, timeline}, event, outside) {
  if (event < 0 || event >= trace.about.events) return addFact(list, title, outside);
  const text = [`event ${event}`, trace.placeOf(event)].filter(Boolean).join(", ");
  const fact = addFact(list, title, text);
  if (timeline) fact.replaceChildren(addButton(fact, text, () => timeline.pickEvent(event)));
}

function addStack(card, frames) {
  if (!frames.some(frame => frame.file)) return add(card, "h4", "", "It has no Python stack.");
  add(card, "h4", "", "Stack, outermost call first");
  const list = add(card, "ol", "stack");
  for (const {name, file, code, is_own: isOwn} of frames) {
    const item = add(list, "li", isOwn ? "own" : "", name);
    if (file) item.title = file;
    if (code) add(item, "code", "", code);
  }
}

function fillFacts(card, moment) {
  const {trace, tensor, timeline} = moment, label = trace.labelOf(tensor);
  const [born, dies, pending, bytes, address] =
    ["born", "dies", "pending", "bytes", "address"].map(name => trace.blocks[name][tensor]);
  const category = trace.categories[label.category].name;
  const buttons = add(card, "span", "aside group");
  if (timeline) addButton(buttons, "Zoom to it", () => timeline.zoomToTensor(tensor));
  addButton(buttons, "×", () => moment.set({tensor: -1}), "close");
  add(card, "h3", "", trace.nameOf(label));
  const list = add(card, "dl");
  card.size = addFact(list, "size", sizeText(bytes));
  addFact(list, "shape", [label.shape, label.dtype].filter(Boolean).join(" "));
  addFact(list, "category", `${category} (${label.evidence})`);
  addFact(list, "finding", label.findings.map(finding => finding.title).join("; "));
  addFact(list, "operator", label.op);
  addFact(list, "made by", label.maker !== label.op && label.maker);
  addFact(list, "module", trace.moduleOf(label));
  addFact(list, "line", label.file && label.line);
  addEventFact(list, "made", moment, born, "before the trace");
  addEventFact(list, "freed", moment, dies - pending, pending ? "before the trace" : "never");
  addFact(list, "address", `0x${address.toString(16)}, ${bytes.toLocaleString("en")} bytes`);
  addStack(card, trace.stackOf(label));
}

/* Only its share follows the moment, so that a button in it keeps the focus. */
function drawFacts(card, moment) {
  const {trace, tensor, event} = moment, {born, dies, bytes} = trace.blocks;
  if (card.trace !== trace || card.tensor !== tensor) {
    Object.assign(card, {trace, tensor, hidden: tensor < 0}).replaceChildren();
    if (tensor >= 0) fillFacts(card, moment);
  }
  if (tensor < 0) return;
  const share = born[tensor] <= event && event < dies[tensor]
    ? `${percentText(bytes[tensor], moment.bytes)} of what is live` : "not live at this moment";
  card.size.textContent = `${sizeText(bytes[tensor])}, ${share}`;
}
