/* Makes each table fit its page: by wrapping its text and then its long words, and at last, on a
 * phone or on paper, where nobody scrolls sideways, by setting each row as a list of figures. */
/* exported fitTables */

const WIDEST_WITH_CARDS = 720; /* pixels */

function nameCells(table) {
  const titles = Array.from(table.tHead.rows[0].cells, title => title.textContent);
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
    if (grid.clientWidth > WIDEST_WITH_CARDS) continue;
    nameCells(grid.querySelector("table"));
    grid.classList.remove("tight", "tighter");
    grid.classList.add("cards");
  }
}
