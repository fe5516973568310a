/* The stacks of the live tensors, outermost frame at the top, each as wide as the bytes that it
 * holds. Picking a frame zooms to it, and puts its tensors in the light. */
/* global add, addHints, percentText, sizeText, inkOn, showTips */
/* exported StackView */

const FRAME_HEIGHT = 20;
const THINNEST = 1 / 1000; /* of the width; thinner frames are left out */
const ROOT_COLOUR = "#7a8ca3";

class StackView {
  constructor(moment) {
    this.moment = moment;
  }

  /* Sets `nodes`, by frame and with -1 for the root: {id, name, bytes, parent, children}. */
  buildTree(blocks) {
    const {trace} = this.moment, parentOf = id => trace.frames[id].parent;
    const sums = trace.sumUpward(trace.sum(blocks, label => label.frame), parentOf);
    this.root = {id: -1, name: "all", bytes: trace.bytesOf(blocks), children: []};
    this.nodes = new Map([[-1, this.root]]);
    for (const [id, {bytes, byCategory}] of sums) {
      const category = trace.categories[byCategory.indexOf(Math.max(...byCategory))];
      this.nodes.set(id, {id, name: trace.frames[id].name, bytes, category, children: []});
    }
    for (const node of [...this.nodes.values()].slice(1).sort((a, b) => b.bytes - a.bytes)) {
      node.parent = this.nodes.get(parentOf(node.id));
      node.parent.children.push(node);
    }
  }

  addFrame(node, row, left, width) {
    const {words, bytes} = this.moment, colour = node.category ? node.category.colour : ROOT_COLOUR;
    const matches = node.parent && words.some(word => node.name.toLowerCase().includes(word));
    const box = add(this.area, "div", matches ? "match" : "",
                    width > 0.02 ? `${node.name}  ${sizeText(node.bytes)}` : "");
    Object.assign(box.style, {top: `${row * FRAME_HEIGHT}px`, width: `${100 * width}%`,
                              left: `${100 * left}%`, background: colour, color: inkOn(colour)});
    box.node = node;
    node.box = box;
    box.tip = `${node.name}\n${sizeText(node.bytes)} (${percentText(node.bytes, bytes)})` +
      (node.category ? `, most of all ${node.category.name}` : "");
  }

  /* The frames around the one zoomed to keep their rows, so that nothing moves under the mouse. */
  addFrames(focus) {
    const around = [];
    for (let node = focus.parent; node; node = node.parent) around.unshift(node);
    around.forEach((node, row) => this.addFrame(node, row, 0, 1));
    around.forEach(node => node.box.classList.add("around"));
    let rows = 0;
    for (const pending = [[focus, around.length, 0]]; pending.length;) {
      const [node, row, left] = pending.pop();
      this.addFrame(node, row, left, node.bytes / focus.bytes);
      rows = Math.max(rows, row + 1);
      node.children.reduce((at, child) => {
        if (child.bytes >= THINNEST * focus.bytes) pending.push([child, row + 1, at]);
        return at + child.bytes / focus.bytes;
      }, left);
    }
    const least = focus === this.root ? 0 : this.area.offsetHeight;
    this.area.style.height = `${Math.max(rows * FRAME_HEIGHT, least)}px`;
  }

  pick(node) {
    this.current = node.id;
    this.moment.set({light: node === this.root ? "" : `frame:${node.id}`});
  }

  /* A frame that the zoom leaves out is reached by zooming to it. */
  moveTo(node) {
    if (!node) return;
    if (!node.box) this.pick(node);
    this.current = node.id;
    this.highlight(this.nodes.get(node.id).box);
  }

  press(event) {
    const node = this.nodes.get(this.current) || this.root;
    const siblings = node.parent ? node.parent.children : [], at = siblings.indexOf(node);
    const moves = {ArrowUp: node.parent, ArrowDown: node.children[0], Enter: node,
                   ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1]};
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    if (event.key === "Enter") this.pick(node);
    this.moveTo(moves[event.key] && this.nodes.get(moves[event.key].id));
  }

  begin(page) {
    const area = this.area = add(page, "div", "frames");
    this.highlight = showTips(area);
    area.ariaLabel = "Call stacks. Arrow keys move, Enter zooms in, Escape out.";
    area.addEventListener("click", ({target}) => target.node && this.pick(target.node));
    area.addEventListener("focus", () =>
      area.matches(":focus-visible") && this.moveTo(this.nodes.get(this.current) || this.root));
    area.addEventListener("keydown", event => this.press(event));
    addHints(page, {mouse: "Click a frame to zoom in, and one above it to zoom out.",
                    touch: "Tap a frame to zoom in, and one above it to zoom out.",
                    keys: "Keys: arrows move, Enter zooms in, Escape zooms out."});
  }

  draw(page, blocks) {
    const [kind, id] = this.moment.light.split(":");
    if (!page.firstChild) this.begin(page);
    this.buildTree(blocks);
    this.area.replaceChildren();
    const focus = kind === "frame" && this.nodes.get(Number(id)) || this.root;
    if (focus.bytes) this.addFrames(focus);
  }
}
