// Axes: where a value lies in pixels, and which values get a tick.

// `digits` significant figures, without an exponent where a person would write none.
function format(value, digits = 4) {
  if (!Number.isFinite(value)) return "no value";
  const size = Math.abs(value), rounded = Number(value.toPrecision(digits));
  if (size >= 1e6 || (size && size < 1e-4)) return rounded.toExponential().replace("+", "");
  return String(rounded);
}

// The position of the first of some rising values that is at least `value`.
function bisect(values, value) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1; else high = middle;
  }
  return low;
}

// The least and greatest that an axis can show, among some arrays.
function extent(arrays, log) {
  let low = Infinity, high = -Infinity;
  for (const values of arrays) {
    for (const value of values) {
      if (log && !(value > 0)) continue;
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  return low <= high ? [low, high] : [1, 1];
}

class Scale {
  // `margin` is the share of the range that is added at each end.
  constructor(axis, range, fromPx, toPx, margin = 0) {
    Object.assign(this, {axis, fromPx, toPx});
    const [low, high] = range.map(value => this.warp(value));
    const extra = high - low > 1e-9 * Math.abs(high) ? margin * (high - low) : Math.abs(high) / 10 || 1;
    [this.low, this.high] = [low - extra, high + extra];
  }

  warp(value) { return this.axis.log ? Math.log10(value > 0 ? value : NaN) : value; }
  unwarp(place) { return this.axis.log ? 10 ** place : place; }
  get range() { return [this.unwarp(this.low), this.unwarp(this.high)]; }
  get unitPx() { return (this.toPx - this.fromPx) / (this.high - this.low); }
  px(value) { return this.fromPx + (this.warp(value) - this.low) * this.unitPx; }
  value(px) { return this.unwarp(this.low + (px - this.fromPx) / this.unitPx); }
  holds(px) { return (px - this.fromPx) * (px - this.toPx) <= 1; }

  // Shows more, about the same middle, so that a unit is this long.
  widen(unitPx) {
    const middle = (this.low + this.high) / 2, half = Math.abs(this.toPx - this.fromPx) / unitPx / 2;
    [this.low, this.high] = [middle - half, middle + half];
  }

  // Pairs of a value and its label, about `gapPx` apart.
  ticks(gapPx) {
    const count = Math.max(2, Math.abs(this.toPx - this.fromPx) / gapPx);
    const decades = this.axis.log ? this.high - this.low : 0;
    let ticks = this.axis.ticks;
    if (!ticks.length) {
      const values = decades > 0.8 ? this.powers(count / decades) : this.multiples(count);
      ticks = values.map(value => [value, format(value, 10)]);
    }
    return ticks.filter(([value]) => this.holds(this.px(value)));
  }

  multiples(count) {
    const [low, high] = this.range, rough = (high - low) / count;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find(factor => factor * power >= 0.8 * rough);
    return Array.from({length: Math.ceil(1.25 * count) + 1}, (_, i) => (Math.ceil(low / step) + i) * step);
  }

  powers(perDecade) {
    const factors = perDecade >= 2.5 ? [1, 2, 5] : perDecade >= 1.4 ? [1, 3] : [1], values = [];
    for (let power = Math.floor(this.low); power <= this.high; power += Math.ceil(0.7 / perDecade)) {
      values.push(...factors.map(factor => factor * 10 ** power));
    }
    return values;
  }

  // A value in words, to the digits that a pixel can tell apart, or by its tick's name.
  words(value) {
    const [low, high] = this.range, tick = this.axis.ticks.find(([at]) => at === value);
    const zoom = Math.ceil(Math.log10(Math.abs(value) / (high - low) || 1));
    return tick?.[1] ?? format(value, Math.max(4, Math.min(zoom + 3, 9)));
  }
}
