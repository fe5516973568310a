/* The source lines that made the live tensors, largest first. */
/* global drawList, sumCells, SUM_COLUMNS, ROWS_AT_ONCE */
/* exported LineView */

class LineView {
  constructor(moment) {
    Object.assign(this, {moment, rows: ROWS_AT_ONCE});
  }

  draw(page, blocks) {
    const {moment} = this, {lamp, light} = moment;
    const sums = [...moment.trace.sum(blocks, ({line, file}) => `${line}\n${file}`)]
      .sort((a, b) => b[1].bytes - a[1].bytes);
    const items = sums.slice(0, this.rows).map(([key, sum]) => {
      const isPicked = light.startsWith("line:") && Boolean(lamp) && lamp.holds(sum.label);
      return {
        key,
        bytes: sum.bytes,
        cells: [sum.label.line, sum.label.file, ...sumCells(moment, sum, sums[0][1].bytes)],
        isPicked,
        pick: () => moment.set({light: isPicked ? "" : `line:${sum.label.id}`}),
      };
    });
    drawList(page, [{title: "line", kind: "name"}, {title: "file", kind: "faint"}, ...SUM_COLUMNS],
             items, {count: sums.length - this.rows, show: () => {
               this.rows *= 3;
               this.draw(page, blocks);
             }});
  }
}
