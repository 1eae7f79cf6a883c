// How each record of report/charts.py is drawn. A `view` is one panel: the canvas `pen`, the scales
// `x` and `y`, its `series`, the `frame` being shown, and `colour`, which looks a name up.
const DASHES = {solid: [], dash: [6, 4], dot: [1.5, 3], dashdot: [7, 3, 1.5, 3]};
const HEAT = [[238, 246, 251], [246, 198, 103], [224, 96, 110]];
const HEAT_INK = "#1c2430";  // the cells are light in either theme
const LOST_FILL = "#8c1d2b";  // beyond the worst end of HEAT
const FAR_PX = 1e6;  // a canvas drops lines to points much further out

// The positions [first, end) of a curve's samples in a range of x, and one more on each side.
function samplesIn(series, [low, high]) {
  if (!series.rising) return [0, series.x.length];
  return [Math.max(bisect(series.x, low) - 1, 0), Math.min(bisect(series.x, high) + 1, series.x.length)];
}

function write(pen, text, x, y, colour, align = "center", baseline = "middle") {
  Object.assign(pen, {fillStyle: colour, textAlign: align, textBaseline: baseline});
  pen.fillText(text, x, y);
}

function segment(pen, x0, y0, x1, y1) {
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
}

function drawSymbol(pen, symbol, x, y, radius, turn = 0) {
  if (symbol === "x") {
    segment(pen, x - radius, y - radius, x + radius, y + radius);
    return segment(pen, x - radius, y + radius, x + radius, y - radius);
  }
  pen.beginPath();
  if (symbol === "square") {
    pen.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  } else if (symbol === "arrow") {
    for (const corner of [0, 2.55, -2.55]) {
      pen.lineTo(x + radius * Math.sin(turn + corner), y - radius * Math.cos(turn + corner));
    }
  } else {
    pen.arc(x, y, radius, 0, 2 * Math.PI);
  }
  if (symbol === "ring") pen.stroke(); else pen.fill();
}

// Where cells around these values meet, along a scale's own straight measure.
function cellEdges(values, scale) {
  const places = [...values].map(value => scale.warp(value)), last = places.length - 1;
  const beyond = (end, next) => last ? 1.5 * places[end] - places[next] / 2 : places[0] + (next - end) / 2;
  const between = places.slice(1).map((place, i) => (place + places[i]) / 2);
  const edges = last ? [beyond(0, 1), ...between, beyond(last, last - 1)] : [beyond(1, 0), beyond(0, 1)];
  return edges.map(place => scale.unwarp(place));
}

function heatColour(share) {
  const place = 2 * Math.min(Math.max(share || 0, 0), 1), from = Math.min(Math.floor(place), 1);
  return `rgb(${HEAT[from].map((part, i) => part + (HEAT[from + 1][i] - part) * (place - from))})`;
}

const MARKS = {
  // Every sample is a corner of the line. Where several share a column of pixels, the first,
  // least, greatest and last of them fill the same pixels as all would.
  Line(series, {pen, x, y}) {
    const [first, end] = samplesIn(series, x.range);
    const columns = series.rising && end - first > 4 * (x.toPx - x.fromPx);
    let joined = false, lastY, column, least, most, latest;
    const visit = (px, py) => {
      if (joined && series.stairs) pen.lineTo(px, lastY);
      if (joined) pen.lineTo(px, py); else pen.moveTo(px, py);
      [joined, lastY] = [true, py];
    };
    const finishColumn = () => {
      if (least < most) for (const py of [least, most, latest]) visit(column, py);
      column = least = most = undefined;
    };
    Object.assign(pen, {lineWidth: series.width, lineJoin: "round"});
    pen.setLineDash(DASHES[series.dash]);
    pen.beginPath();
    for (let i = first; i < end; i++) {
      const px = x.px(series.x[i]), py = Math.min(Math.max(y.px(series.y[i]), -FAR_PX), FAR_PX);
      if (Number.isNaN(px + py)) {
        finishColumn();
        joined = false;
      } else if (!columns) {
        visit(px, py);
      } else if (Math.round(2 * px) / 2 === column) {
        least = Math.min(least, py);
        most = Math.max(most, py);
        latest = py;
      } else {
        finishColumn();
        column = Math.round(2 * px) / 2;
        visit(column, least = most = latest = py);
      }
    }
    finishColumn();
    pen.stroke();
    const sparse = end - first < series.x.length && 8 * (end - first) < x.toPx - x.fromPx;
    if (sparse || series.x.length === 1) {
      for (let i = first; i < end; i++) drawSymbol(pen, "circle", x.px(series.x[i]), y.px(series.y[i]), 2);
    }
  },

  Scatter(series, {pen, x, y, frame}) {
    const turn = (series.turn_deg[frame] ?? 0) * Math.PI / 180;
    Object.assign(pen, {globalAlpha: series.opacity, lineWidth: 2});
    series.x.forEach((at, i) => drawSymbol(pen, series.symbol, x.px(at), y.px(series.y[i]), series.size / 2, turn));
  },

  Band(series, {pen, x, y}) {
    const known = [...series.x.keys()].filter(i => !Number.isNaN(y.px(series.low[i]) + y.px(series.high[i])));
    pen.globalAlpha = 0.18;
    pen.beginPath();
    for (const i of known) pen.lineTo(x.px(series.x[i]), y.px(series.low[i]));
    for (const i of known.reverse()) pen.lineTo(x.px(series.x[i]), y.px(series.high[i]));
    pen.fill();
  },

  Bars(series, {pen, x, y, series: all, colour}) {
    const width = 0.8 * x.unitPx / all.length, place = all.indexOf(series) - all.length / 2;
    series.y.forEach((height, i) => {
      const left = x.px(i) + place * width;
      pen.fillStyle = colour(series.colour);
      pen.fillRect(left + 1, y.px(height), width - 2, y.px(0) - y.px(height));
      write(pen, format(height, 6), left + width / 2, y.px(height) - 2, colour("ink"), "center", "bottom");
    });
  },

  HeatMap(series, {pen, x, y}) {
    const across = cellEdges(series.x, x).map(at => x.px(at)), up = cellEdges(series.y, y).map(at => y.px(at));
    const warp = series.log ? Math.log : Number, [failed, lost] = [series.failed, series.lost].map(cells => new Set(cells.map(String)));
    pen.lineWidth = 1.5;
    series.values.forEach((column, i) => column.forEach((value, j) => {
      const [width, height] = [across[i + 1] - across[i], up[j + 1] - up[j]];
      const [px, py] = [across[i] + width / 2, up[j] + height / 2];
      const share = (warp(value) - warp(series.good)) / (warp(series.bad) - warp(series.good));
      const isLost = lost.has(`${i},${j}`), ink = isLost ? "#fff" : HEAT_INK;
      pen.strokeStyle = ink;
      pen.fillStyle = isLost ? LOST_FILL : Number.isNaN(value) ? "#b9c0ca" : heatColour(share);
      pen.fillRect(across[i], up[j], width + 0.5, height - 0.5);
      const crossed = failed.has(`${i},${j}`), number = Number.isNaN(value) ? "" : format(value, 3);
      const text = isLost ? "lost" : crossed ? `${number} fails` : number;
      if (pen.measureText(text).width + 4 < Math.abs(width) && Math.abs(height) > 14) {
        write(pen, text, px, py, ink);
      } else if (crossed) {
        drawSymbol(pen, "x", px, py, Math.min(4, Math.abs(width) / 4, Math.abs(height) / 4));
      }
    }));
  },

  Guide(guide, {pen, x, y, colour, labels}) {
    const upright = guide.axis === "x", at = (upright ? x : y).px(guide.value);
    pen.setLineDash(DASHES.dash);
    if (upright) segment(pen, at, y.fromPx, at, y.toPx); else segment(pen, x.fromPx, at, x.toPx, at);
    if (!guide.label || labels.has(guide.label)) return;
    const ink = colour(guide.colour), left = at < (x.fromPx + x.toPx) / 2;
    let row = upright ? y.toPx + 8 : at + (at < y.toPx + 16 ? 9 : -8);
    while (upright && [...labels.values()].some(taken => Math.abs(taken - row) < 14)) row += 14;
    if (upright) write(pen, guide.label, at + (left ? 4 : -4), row, ink, left ? "left" : "right");
    else write(pen, guide.label, x.fromPx + 4, row, ink, "left");
    labels.set(guide.label, row);
  },

  Shade({start, end}, {pen, x, y, colour}) {
    Object.assign(pen, {globalAlpha: 0.15, fillStyle: colour("grey")});
    pen.fillRect(x.px(start), y.toPx, x.px(end) - x.px(start), y.fromPx - y.toPx);
  },

  Note(note, {pen, x, y, colour}) {
    const width = pen.measureText(note.text).width;
    const px = Math.min(Math.max(x.px(note.x), x.fromPx + width / 2), x.toPx - width / 2);
    pen.fillStyle = colour("card");
    pen.fillRect(px - width / 2, y.px(note.y) - 8, width, 16);
    write(pen, note.text, px, y.px(note.y), colour("muted"));
  },
};
