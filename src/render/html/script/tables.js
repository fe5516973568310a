/* Makes each table fit its page: by wrapping its text and then its long words, and at last by
 * setting each row as a card, which is a list of figures. Gives lines of code a button. */
/* global addButton */
/* exported fitTables, copyCards, addCopyButtons */

function textsOf(row) {
  return Array.from(row.cells, cell => cell.textContent.trim());
}

function nameCells(table) {
  const titles = textsOf(table.tHead.rows[0]);
  for (const row of table.tBodies[0].rows) {
    Array.from(row.cells).forEach((cell, i) => { cell.dataset.title = titles[i]; });
  }
}

function fitTables() {
  /* To measure a folded table would lay it out. */
  const grids = Array.from(document.querySelectorAll(".grid:not(details:not([open]) *)"));
  const tooWide = () => grids.filter(grid => grid.scrollWidth > grid.clientWidth);
  grids.forEach(grid => grid.classList.remove("tight", "tighter", "cards"));
  for (const step of ["tight", "tighter"]) tooWide().forEach(grid => grid.classList.add(step));
  for (const grid of tooWide()) {
    nameCells(grid.querySelector("table"));
    grid.classList.remove("tight", "tighter");
    grid.classList.add("cards");
  }
}

/* The titles of a card are decoration, which a browser does not copy. So a selection of several of
 * a table's cells is copied as the rows that it touches, under their headings. */
function copyCards(event) {
  const selection = getSelection(), isSelected = node => selection.containsNode(node, true);
  const tables = [...document.querySelectorAll(".cards table, .list")].filter(isSelected);
  const isBeyond = [...document.querySelectorAll("h1, h2, .lead")].some(isSelected);
  if (tables.length !== 1 || isBeyond) return;
  const [table] = tables, rows = [...table.tBodies[0].rows].filter(isSelected);
  if (rows.flatMap(row => [...row.cells]).filter(isSelected).length < 2) return;
  event.clipboardData.setData("text/plain", [table.tHead.rows[0], ...rows]
    .map(row => `${textsOf(row).join("\t")}\n`).join(""));
  event.preventDefault();
}

/* The clipboard's own interface is barred to files and frames. */
function addCopyButtons() {
  for (const code of document.querySelectorAll(".prose pre")) {
    const button = addButton(code.parentNode, "Copy", () => {
      getSelection().selectAllChildren(code);
      document.execCommand("copy");
    });
    button.className = "aside";
    code.parentNode.prepend(button);
  }
}
