/* Call stacks, outermost frame at the top, each as wide as the bytes that it holds.
 *
 * data.pieces: [depth, bytes, index into names, index into categories], parents first. */
/* global add, shareText, sizeText, categoryLegend, inkOn, showTips */
/* exported drawIcicle */

const FRAME_HEIGHT = 20;

function buildTree(data) {
  const root = {name: "all", bytes: data.bytes, children: []};
  const path = [root];
  for (const [depth, bytes, name, category] of data.pieces) {
    path.length = Math.min(path.length, depth + 1);
    const parent = path[path.length - 1];
    const node = {name: data.names[name] || "-", category: data.categories[category],
                  bytes, parent, children: []};
    parent.children.push(node);
    path.push(node);
  }
  return root;
}

/* Marks the frames that match, and gives the bytes under them, each counted once. */
function markMatches(root, wanted) {
  let bytes = 0;
  for (const pending = [root]; pending.length;) {
    const node = pending.pop();
    node.matches = Boolean(wanted && node.parent) && node.name.toLowerCase().includes(wanted);
    node.counted = Boolean(node.parent && node.parent.counted);
    if (node.matches && !node.counted) bytes += node.bytes;
    node.counted = node.counted || node.matches;
    node.children.forEach(child => pending.push(child));
  }
  return bytes;
}

function drawIcicle(figure, data) {
  const root = buildTree(data);
  const tools = add(figure, "div", "tools");
  const search = Object.assign(add(tools, "input"),
                               {type: "search", placeholder: "Find a file or function"});
  const found = add(tools, "output");
  add(tools, "span", "hint", "Click a frame to zoom in, and the top one to zoom out.");
  categoryLegend(figure, data.categories);
  const area = add(add(figure, "div", "long"), "div", "frames");
  let focus = root;

  function addFrame(node, row, left, width) {
    const colour = node.category ? node.category.colour : data.plain;
    const box = add(area, "div", node.matches ? "match" : "",
                    width > 0.02 ? `${node.name}  ${sizeText(node.bytes)}` : "");
    Object.assign(box.style, {top: `${row * FRAME_HEIGHT}px`, left: `${100 * left}%`,
                              width: `${100 * width}%`, background: colour, color: inkOn(colour)});
    box.node = node;
    box.tip = `${node.name}\n${shareText(node.bytes, root.bytes)}` +
      (node.category ? `, most of all ${node.category.name.replace(/_/g, " ")}` : "");
  }

  function draw() {
    let rows = 0;
    area.replaceChildren();
    if (focus !== root) addFrame(root, rows++, 0, 1);
    if (focus.parent && focus.parent !== root) addFrame(focus.parent, rows++, 0, 1);
    for (const pending = [[focus, rows, 0]]; pending.length;) {
      const [node, row, left] = pending.pop();
      addFrame(node, row, left, node.bytes / focus.bytes);
      rows = Math.max(rows, row + 1);
      node.children.reduce((at, child) => {
        if (child.bytes >= focus.bytes / 1000) pending.push([child, row + 1, at]);
        return at + child.bytes / focus.bytes;
      }, left);
    }
    area.style.height = `${rows * FRAME_HEIGHT}px`;
  }

  search.setAttribute("aria-label", search.placeholder);
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase(), bytes = markMatches(root, wanted);
    found.textContent = !wanted ? ""
      : bytes ? `${shareText(bytes, root.bytes)} under matching frames` : "No frame matches.";
    area.classList.toggle("searching", Boolean(wanted));
    draw();
  });
  area.addEventListener("click", event => {
    focus = event.target.node || focus;
    draw();
  });
  showTips(area);
  draw();
}
