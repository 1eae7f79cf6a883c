// Reads the charts that report/packing.py writes.
const stored = JSON.parse(document.getElementById("charts").textContent);
const unpacked = new Map();

async function unpackArray({shape, step, start, words}) {
  const text = atob(words), deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Response(deflated).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const n = bytes.length / 4, codes = new Uint32Array(n), floats = new Float32Array(codes.buffer);
  const values = new Float64Array(n);
  let count = start;
  for (let i = 0; i < n; i++) {
    codes[i] = bytes[i] | bytes[n + i] << 8 | bytes[2 * n + i] << 16 | bytes[3 * n + i] << 24;
    if (!step) {
      values[i] = Number.isFinite(floats[i]) ? floats[i] : NaN;
    } else if (codes[i]) {
      const zigzag = codes[i] - 1;
      count += (zigzag >>> 1) ^ -(zigzag & 1);
      values[i] = count * step;
    } else {
      values[i] = NaN;
    }
  }
  if (shape.length === 1) return values;
  const row = r => values.subarray(r * shape[1], (r + 1) * shape[1]);
  return Array.from({length: shape[0]}, (_, r) => row(r));
}

// The plot at this position, with its arrays in place.
async function unpackPlot(position) {
  const plot = stored.plots[position];
  for (const series of plot.panels.flatMap(panel => panel.series)) {
    for (const [key, value] of Object.entries(series)) {
      if (value?.array === undefined) continue;
      if (!unpacked.has(value.array)) unpacked.set(value.array, unpackArray(stored.arrays[value.array]));
      series[key] = await unpacked.get(value.array);
    }
  }
  return plot;
}
