// The diagram's states and forecasts, as pixels on a canvas, so that drawing costs what is in sight and no more.

/** One pixel a sensor and screen column. `x` and `y` give the places of ticks and rows. */
function paint(canvas, group, x, y) {
  const [[left, right], [bottom, top]] = [x.range(), y.range()];
  const width = Math.max(right - left, 1);
  canvas.attr("width", width).attr("height", group.sensors.length);
  canvas.style("left", `${left}px`).style("top", `${top}px`);
  canvas.style("width", `${width}px`).style("height", `${bottom - top}px`);
  const context = canvas.node().getContext("2d");
  const columnOf = x.copy().range([0, width]);
  context.putImageData(statesImage(group, columnOf, width), 0, 0);
  paintForecasts(context, group, columnOf);
}

/** Where a column holds several ticks it takes their mean colour, and is as opaque as they have readings. */
function statesImage({ ticks, codes, colours, sensors }, columnOf, width) {
  const rows = sensors.length;
  const image = new ImageData(width, rows);
  const sums = new Float64Array(4 * rows);
  for (let column = 0; column < width; column++) {
    const first = Math.floor(columnOf.invert(column));
    const end = Math.max(Math.floor(columnOf.invert(column + 1)), first + 1);
    sums.fill(0);
    for (let index = d3.bisectLeft(ticks, first); ticks[index] < end; index++) {
      for (let row = 0; row < rows; row++) {
        const code = codes[index * rows + row];
        if (code === MISSING) continue;
        sums[4 * row] += colours[code].r;
        sums[4 * row + 1] += colours[code].g;
        sums[4 * row + 2] += colours[code].b;
        sums[4 * row + 3] += 1;
      }
    }
    for (let row = 0; row < rows; row++) {
      const [pixel, readings] = [4 * ((rows - 1 - row) * width + column), sums[4 * row + 3]];
      for (let part = 0; part < 3; part++) image.data[pixel + part] = sums[4 * row + part] / readings;
      image.data[pixel + 3] = (255 * readings) / (end - first);
    }
  }
  return image;
}

function paintForecasts(context, group, columnOf) {
  const ahead = group.forecasts.filter((each) => each.tick > group.now);
  for (const [row, tick, cell] of d3.flatGroup(ahead, (each) => each.row, (each) => each.tick)) {
    const [start, end] = [tick, tick + 1].map((edge) => Math.round(columnOf(edge)));
    const gap = end - start > 5 ? 1 : 0;
    context.fillStyle = group.mixOf(chancesOf(cell, group.states));
    context.fillRect(start, group.sensors.length - 1 - row, end - start - gap, 1);
  }
}

/**
 * Each state's chance, by the forecasts for one sensor and tick. A range shares out what narrower forecasts leave of its
 * probability, and the calmest state that none names takes the rest.
 */
function chancesOf(forecasts, states) {
  const chances = new Map();
  for (const each of d3.sort(forecasts, (each) => each.states.length)) {
    const fresh = each.states.filter((state) => !chances.has(state));
    const left = Math.max(each.probability - d3.sum(each.states, (state) => chances.get(state)), 0);
    for (const state of fresh) chances.set(state, left / fresh.length);
  }
  const rest = states.find((state) => !chances.has(state));
  return chances.set(rest, Math.max(1 - d3.sum(chances.values()), 0));
}
