/* Reads the tables that html/history.c packed. */
/* exported unpackTables */

async function inflate(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new window.DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/* Fills `sums` from the varints at `at`, and gives where they end. Sizes and addresses pass 32
 * bits, so this multiplies where C shifts. */
function readSums(bytes, at, sums) {
  for (let row = 0, sum = 0; row < sums.length; row++) {
    let byte = bytes[at++], half = (byte & 127) >> 1;
    const isNegative = byte & 1;
    for (let weight = 64; byte > 127; weight *= 128) {
      byte = bytes[at++];
      half += (byte & 127) * weight;
    }
    sums[row] = sum += isNegative ? -half - 1 : half;
  }
  return at;
}

/* Gives {table: {rows, column: array}}. A column of categories adds `colour` to its table. */
async function unpackTables({tables, packed}) {
  const bytes = await inflate(packed), unpacked = {};
  let at = 0;
  for (const {name, rows, columns} of tables) {
    const table = unpacked[name] = {rows};
    for (const {name, words, colours} of columns) {
      const numbers = new Float64Array(rows);
      at = readSums(bytes, at, numbers);
      table[name] = words ? Array.from(numbers, number => words[number]) : numbers;
      if (colours) table.colour = Array.from(numbers, number => colours[number]);
    }
  }
  return unpacked;
}
