/* Call stacks, outermost frame at the top, each as wide as the bytes that it holds.
 *
 * data.pieces: [depth, bytes, index into names, index into categories], parents first. */
/* global add, addHints, shareText, sizeText, categoryLegend, inkOn, showTips */
/* exported drawIcicle */

const FRAME_HEIGHT = 20;
const THINNEST = 1 / 1000; /* of the width; thinner frames are left out, unless searched for */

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

/* Marks the frames that match and those on the way to them. Gives the outermost matches, largest
 * first, whose bytes are all that lies under any match. */
function markMatches(root, wanted) {
  const outermost = [];
  for (const pending = [[root, false]]; pending.length;) {
    const [node, isUnderMatch] = pending.pop();
    node.matches = Boolean(wanted && node.parent) && node.name.toLowerCase().includes(wanted);
    node.leadsToMatch = false;
    if (node.matches && !isUnderMatch) outermost.push(node);
    node.children.forEach(child => pending.push([child, isUnderMatch || node.matches]));
  }
  for (let node of outermost) {
    for (; node && !node.leadsToMatch; node = node.parent) node.leadsToMatch = true;
  }
  return outermost.sort((a, b) => b.bytes - a.bytes);
}

function drawIcicle(figure, data) {
  const root = buildTree(data);
  const tools = add(figure, "div", "tools");
  const search = Object.assign(add(tools, "input"),
                               {type: "search", placeholder: "Find a file or function"});
  const found = add(tools, "output");
  categoryLegend(figure, data.categories);
  const scroller = add(figure, "div", "long"), area = add(scroller, "div", "frames");
  const highlight = showTips(area);
  let focus = root, current = root, matches = [];

  function addFrame(node, row, left, width) {
    const colour = node.category ? node.category.colour : data.plain;
    const box = add(area, "div", node.matches ? "match" : "",
                    width > 0.02 ? `${node.name}  ${sizeText(node.bytes)}` : "");
    Object.assign(box.style, {top: `${row * FRAME_HEIGHT}px`, width: `${100 * width}%`,
                              left: `min(${100 * left}%, 100% - ${node.matches ? 6 : 0}px)`,
                              background: colour, color: inkOn(colour)});
    box.node = node;
    node.box = box;
    box.tip = `${node.name}\n${shareText(node.bytes, root.bytes)}` +
      (node.category ? `, most of all ${node.category.name.replace(/_/g, " ")}` : "");
  }

  function zoomTo(target) {
    let rows = 0;
    focus = current = target;
    area.replaceChildren();
    if (focus !== root) addFrame(root, rows++, 0, 1);
    if (focus.parent && focus.parent !== root) addFrame(focus.parent, rows++, 0, 1);
    for (const pending = [[focus, rows, 0]]; pending.length;) {
      const [node, row, left] = pending.pop();
      addFrame(node, row, left, node.bytes / focus.bytes);
      rows = Math.max(rows, row + 1);
      node.children.reduce((at, child) => {
        if (child.leadsToMatch || child.bytes >= THINNEST * focus.bytes) {
          pending.push([child, row + 1, at]);
        }
        return at + child.bytes / focus.bytes;
      }, left);
    }
    area.style.height = `${rows * FRAME_HEIGHT}px`;
  }

  /* A frame that the zoom leaves out is reached by zooming to it. */
  function moveTo(node) {
    if (!node) return;
    if (!node.box || !node.box.isConnected) zoomTo(node);
    current = node;
    highlight(node.box);
  }

  function neighbour(offset) {
    const siblings = current.parent ? current.parent.children : [];
    return siblings[siblings.indexOf(current) + offset];
  }

  search.setAttribute("aria-label", search.placeholder);
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    matches = markMatches(root, wanted);
    const bytes = matches.reduce((sum, node) => sum + node.bytes, 0);
    found.textContent = !wanted ? "" : !bytes ? "No frame matches."
      : `${shareText(bytes, root.bytes)} under matching frames; Enter zooms to each`;
    area.classList.toggle("searching", Boolean(wanted));
    zoomTo(root);
    if (bytes) scroller.scrollTop = matches[0].box.offsetTop - scroller.clientHeight / 2;
  });
  search.addEventListener("keydown", event => {
    if (event.key !== "Enter" || !matches.length) return;
    zoomTo(matches[(matches.indexOf(focus) + 1) % matches.length]);
  });
  area.setAttribute("aria-label", "Call stacks. Arrow keys move, Enter zooms in, Escape out.");
  area.addEventListener("click", event => zoomTo(event.target.node || focus));
  area.addEventListener("focus", () => area.matches(":focus-visible") && moveTo(current));
  area.addEventListener("keydown", event => {
    const moves = {ArrowUp: current.parent, ArrowDown: current.children[0], Escape: root,
                   ArrowLeft: neighbour(-1), ArrowRight: neighbour(1), Enter: current};
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    if (!event.key.startsWith("Arrow")) zoomTo(moves[event.key]);
    moveTo(moves[event.key]);
  });
  addHints(figure, {mouse: "Click a frame to zoom in, and the top one to zoom out.",
                    touch: "Tap a frame to zoom in, and the top one to zoom out.",
                    keys: "Keys: arrows move, Enter zooms in, Escape zooms out."});
  zoomTo(root);
}
