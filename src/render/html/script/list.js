/* The table that the views of tensors, modules and lines share. It is one stop for Tab, within
 * which the arrow keys move. */
/* global add, addButton, sizeText, percentText */
/* exported drawList, sumCells, SUM_COLUMNS, ROWS_AT_ONCE */

const ROWS_AT_ONCE = 50;
const SUM_COLUMNS = [{title: "", kind: "bar"}, {title: "size", kind: "figure"},
                     {title: "share", kind: "figure"}, {title: "tensors", kind: "figure"}];

/* The cells of a sum under SUM_COLUMNS. A full bar is `largest` bytes. */
function sumCells({trace, bytes: total}, {bytes, count, byCategory}, largest) {
  const bar = document.createElement("div");
  byCategory.forEach((part, id) => {
    if (!part) return;
    const {name, colour} = trace.categories[id], piece = add(bar, "i");
    Object.assign(piece.style, {width: `${100 * part / largest}%`, background: colour});
    piece.title = `${name}: ${sizeText(part)}`;
  });
  return [bar, sizeText(bytes), percentText(bytes, total), count.toLocaleString("en")];
}

function moveInList(event) {
  const row = event.target.closest("tbody tr");
  if (!row || event.altKey) return;
  const {pick, fold, isOpen} = row.item;
  const next = {ArrowDown: row.nextSibling, ArrowUp: row.previousSibling,
                Home: row.parentNode.firstChild, End: row.parentNode.lastChild}[event.key];
  if (next) next.focus();
  else if (event.key === "Enter" || event.key === " ") pick();
  else if (fold && event.key === (isOpen ? "ArrowLeft" : "ArrowRight")) fold();
  else if (next === undefined) return;
  event.preventDefault();
}

function addListRow(body, columns, item) {
  const row = Object.assign(add(body, "tr"), {item, tabIndex: -1, ariaSelected: item.isPicked});
  row.dataset.key = item.key;
  row.dataset.bytes = item.bytes;
  item.cells.forEach((content, i) => {
    const cell = add(row, "td", columns[i].kind);
    cell.append(content || "");
    if (cell.matches(".cut")) cell.title = cell.textContent;
  });
  row.addEventListener("click", event => {
    if (event.target.matches(".twisty.open, .twisty.shut")) item.fold();
    else if (getSelection().isCollapsed) item.pick(); /* a drag selects text */
  });
  if (item.depth === undefined) return;
  row.cells[0].style.setProperty("--depth", item.depth);
  const state = !item.fold ? "" : item.isOpen ? "open" : "shut";
  row.cells[0].prepend(add(row, "span", `twisty ${state}`));
  if (item.fold) row.ariaExpanded = item.isOpen;
}

/* columns: {title, kind, sort(), order}; `kind` is the cells' class, and `order` is aria-sort's.
 * items: {key, bytes, cells, isPicked, pick()}; in a tree also depth, and isOpen and fold().
 * `more` is {count, show()}, for those that are left out. Focus and scrolling stay as they were. */
function drawList(page, columns, items, more) {
  const focused = page.contains(document.activeElement) && document.activeElement.dataset.key;
  const {scrollTop} = page;
  page.replaceChildren();
  if (!items.length) return add(page, "p", "note", "No tensor to show at this moment.");
  const table = add(page, "table", "list"), titles = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  table.setAttribute("role", items[0].depth === undefined ? "grid" : "treegrid");
  for (const {title, kind, sort, order} of columns) {
    const cell = add(titles, "th", kind, sort ? "" : title);
    if (sort) addButton(cell, title, sort).dataset.key = title;
    if (order) cell.ariaSort = order;
  }
  for (const item of items) addListRow(body, columns, item);
  body.addEventListener("keydown", moveInList);
  if (more && more.count > 0) {
    addButton(page, `Show more of the other ${more.count.toLocaleString("en")}`, more.show)
      .dataset.key = "more";
  }
  const again = [...page.querySelectorAll("[data-key]")].find(each => each.dataset.key === focused);
  (again && again.item ? again : body.firstChild).tabIndex = 0;
  page.scrollTop = scrollTop;
  if (again) again.focus({preventScroll: true});
}
