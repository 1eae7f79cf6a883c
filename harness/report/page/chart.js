// One plot on a canvas: its layout, legend, zoom, read-out and playback.
const X_AXIS_PX = 42, PANEL_TITLE_PX = 26, Y_TICKS_PX = 48, RIGHT_PX = 12;
const LONGEST_FRAME_S = 0.4;

function make(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function swatch(parent, {colour, type, dash}) {
  const mark = make(parent, "i", {className: `swatch ${type === "Line" ? dash : "block"}`});
  mark.style.color = `var(--${colour})`;
}

class Chart {
  constructor(element, plot) {
    Object.assign(this, {element, plot, hidden: new Set(), zoom: null, frame: plot.frames.length - 1});
    const series = plot.panels.flatMap(panel => panel.series);
    for (const each of series) {
      each.moves = each.type !== "HeatMap" && Array.isArray(each.x);
      each.rising = each.type === "Line" && !each.moves && each.x.every((at, i, x) => !i || at >= x[i - 1]);
    }
    const labels = series.find(each => each.type === "Bars")?.labels;
    if (labels) Object.assign(plot.x, {range: [-0.5, labels.length - 0.5], ticks: [...labels.entries()]});
    // Curves over time zoom along it alone, and each panel then fits what is in view.
    this.alongX = !plot.to_scale && series.every(each => each.rising || each.type === "Band");
    this.addLegend(element.querySelector(".legend"), series);
    this.canvas = element.querySelector("canvas");
    this.selection = make(this.canvas.parentNode, "div", {className: "selection", hidden: true});
    this.readout = make(this.canvas.parentNode, "div", {className: "readout", hidden: true});
    this.reset = make(this.canvas.parentNode, "button", {textContent: "Zoom out", hidden: true});
    this.reset.onclick = this.canvas.ondblclick = () => this.zoomTo(null);
    if (plot.frames.length) this.addPlayback();
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  addLegend(legend, series) {
    for (const name of new Set(series.map(each => each.name).filter(Boolean))) {
      const named = series.filter(each => each.name === name);
      const first = named.find(each => each.type === "Line") ?? named[0];
      if (first.type === "HeatMap") {
        legend.append(`${name}: ${format(first.good, 3)}`);
        make(legend, "i", {className: "heat"}).style.background = `linear-gradient(90deg, ${[0, 0.5, 1].map(heatColour)})`;
        legend.append(format(first.bad, 3));
        continue;
      }
      const button = make(legend, "button", {title: "Hide or show"});
      swatch(button, first);
      button.append(name);
      button.onclick = () => {
        if (!this.hidden.delete(name)) this.hidden.add(name);
        button.classList.toggle("off");
        this.draw();
      };
    }
  }

  addPlayback() {
    const {frames} = this.plot, last = frames.length - 1;
    const bar = make(this.element, "div", {className: "playback"});
    const button = make(bar, "button", {textContent: "Play"});
    const slider = make(bar, "input", {type: "range", min: 0, max: last, ariaLabel: "Time"});
    const caption = make(bar, "output");
    let timer = null;
    const show = frame => {
      slider.value = this.frame = frame;
      caption.textContent = [`${frames[frame].t_s.toFixed(1)} s`, frames[frame].caption].filter(Boolean).join(", ");
      this.draw();
    };
    const pause = () => {
      clearTimeout(timer);
      [timer, button.textContent] = [null, "Play"];
    };
    const play = frame => {
      show(frame);
      if (frame === last) return pause();
      button.textContent = "Pause";
      timer = setTimeout(play, 1000 * Math.min(frames[frame + 1].t_s - frames[frame].t_s, LONGEST_FRAME_S), frame + 1);
    };
    button.onclick = () => timer === null ? play(this.frame < last ? this.frame : 0) : pause();
    slider.oninput = () => { pause(); show(slider.valueAsNumber); };
    show(last);
  }

  // A mouse drags to zoom and shift-drags to pan. A finger only reads values, so that it can
  // scroll the page, and two fingers zoom to the stretch between them.
  listen() {
    const {canvas} = this, fingers = new Map();
    const place = event => [event.offsetX, event.offsetY];
    let start = null;
    canvas.onpointerdown = event => {
      if (event.pointerType === "touch") fingers.set(event.pointerId, place(event));
      else if (event.button === 0) start = place(event);
      canvas.setPointerCapture(event.pointerId);
      this.read(...place(event));
    };
    canvas.onpointermove = event => {
      if (fingers.has(event.pointerId)) fingers.set(event.pointerId, place(event));
      if (fingers.size === 2) return this.select(...fingers.values());
      if (!start) return this.read(...place(event));
      if (!event.shiftKey) return this.select(start, place(event));
      const {x} = this.views[0], movedPx = start[0] - event.offsetX;
      this.zoomTo({...this.zoom, x: [x.value(x.fromPx + movedPx), x.value(x.toPx + movedPx)]});
      start = place(event);
    };
    canvas.onpointerup = canvas.onpointercancel = event => {
      if (this.selected && event.type === "pointerup") this.zoomTo(this.selected);
      fingers.clear();
      start = this.selected = null;
      this.selection.hidden = true;
    };
    canvas.onpointerleave = event => { if (event.pointerType !== "touch") this.readout.hidden = true; };
  }

  select([x0, y0], [x1, y1]) {
    const {x, y} = this.views[0], [left, right] = [x0, x1].sort((a, b) => a - b);
    const boxed = !this.alongX && this.views.length === 1 && Math.abs(y1 - y0) > 8;
    const [top, bottom] = boxed ? [y0, y1].sort((a, b) => a - b) : [y.toPx, this.views.at(-1).y.fromPx];
    const zoom = {x: [x.value(left), x.value(right)], y: boxed ? [y.value(bottom), y.value(top)] : this.zoom?.y};
    this.selected = right - left > 4 ? zoom : null;
    this.selection.style.cssText = `left:${left}px;top:${top}px;width:${right - left}px;height:${bottom - top}px`;
    [this.selection.hidden, this.readout.hidden] = [!this.selected, true];
  }

  zoomTo(zoom) {
    [this.zoom, this.reset.hidden, this.readout.hidden] = [zoom, !zoom, true];
    this.draw();
  }

  // The scales of each panel, for the present size and zoom.
  layOut(width, height, left = Y_TICKS_PX * this.plot.x.visible) {
    const {plot, zoom} = this, panelPx = (height - X_AXIS_PX * plot.x.visible) / plot.panels.length;
    const shown = panel => panel.series.filter(each => !this.hidden.has(each.name));
    const bounds = (panel, key, axis, within) => {
      const guides = panel.shapes.filter(shape => shape.axis === key && !zoom).map(shape => shape.value);
      return [guides, ...shown(panel).flatMap(each => {
        if (each.type === "HeatMap") return [cellEdges(each[key], new Scale(axis, [1, 2], 0, 1))];
        if (each.type === "Bars") return [[0], each.y.map(value => 1.05 * value)];
        if (each.type === "Band" && key === "y") return [each.low, each.high];
        if (each.moves) return each[key];
        return [within ? each[key].subarray(...samplesIn(each, within)) : each[key]];
      })];
    };
    const flush = plot.panels[0].series[0]?.type === "HeatMap";
    const xRange = zoom?.x ?? plot.x.range ?? extent(plot.panels.flatMap(p => bounds(p, "x", plot.x)), plot.x.log);
    const xMargin = zoom || plot.x.range || flush || (this.alongX && plot.panels.length > 1) ? 0 : 0.03;
    return plot.panels.map((panel, row) => {
      const x = new Scale(plot.x, xRange, left, width - RIGHT_PX, xMargin), fixed = zoom?.y ?? panel.y.range;
      const yRange = fixed ?? extent(bounds(panel, "y", panel.y, x.range), panel.y.log);
      const y = new Scale(panel.y, yRange, (row + 1) * panelPx - 2, row * panelPx + PANEL_TITLE_PX, fixed || flush ? 0 : 0.05);
      const unitPx = Math.min(x.unitPx, -y.unitPx);
      if (plot.to_scale) for (const scale of [x, y]) scale.widen(unitPx);
      const now = each => each.moves ? {...each, x: each.x[this.frame], y: each.y[this.frame]} : each;
      return {x, y, series: shown(panel).map(now), shapes: panel.shapes};
    });
  }

  draw() {
    const {canvas} = this, {clientWidth: width, clientHeight: height} = canvas;
    if (!width) return;  // in a hidden tab
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = this.pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const colour = name => style.getPropertyValue(`--${name}`), labels = new Map();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${style.fontFamily}`;
    this.views = this.layOut(width, height);
    const tickPx = Math.max(...this.views.flatMap(({y}) => y.ticks(32).map(([, text]) => pen.measureText(text).width + 8)));
    if (this.plot.x.visible && tickPx > Y_TICKS_PX) this.views = this.layOut(width, height, Math.min(tickPx, width / 3));
    for (const panel of this.views) {
      const view = {...panel, pen, colour, labels, frame: this.frame}, {x, y} = view;
      if (x.axis.visible) this.drawAxes(view, panel === this.views.at(-1));
      for (const mark of [...view.shapes.filter(s => s.type === "Shade"), ...view.series, ...view.shapes.filter(s => s.type !== "Shade")]) {
        pen.save();
        pen.beginPath();
        pen.rect(x.fromPx, y.toPx, x.toPx - x.fromPx, y.fromPx - y.toPx);
        pen.clip();
        pen.strokeStyle = pen.fillStyle = colour(mark.colour ?? "ink");
        MARKS[mark.type](mark, view);
        pen.restore();
      }
    }
    this.element.dataset.drawn = "true";
  }

  drawAxes({pen, x, y, colour}, lowest) {
    const muted = colour("muted");
    let free = Infinity;  // a label that would touch the last is left out
    pen.strokeStyle = colour("line");
    for (const [value, text] of y.ticks(32).toSorted(([a], [b]) => a - b)) {
      const py = y.px(value);
      if (py > free) continue;
      segment(pen, x.fromPx, py, x.toPx, py);
      write(pen, text, x.fromPx - 6, py, muted, "right");
      free = py - 14;
    }
    free = -Infinity;
    for (const [value, text] of x.ticks(75).toSorted(([a], [b]) => a - b)) {
      const px = x.px(value), half = pen.measureText(text).width / 2;
      if (px - half < free) continue;
      segment(pen, px, y.fromPx, px, y.toPx);
      if (lowest) write(pen, text, Math.min(px, x.toPx + RIGHT_PX - half), y.fromPx + 13, muted);
      free = px + half + 6;
    }
    write(pen, y.axis.label, 0, y.toPx - 15, colour("ink"), "left");
    if (lowest) write(pen, x.axis.label, (x.fromPx + x.toPx) / 2, y.fromPx + 32, colour("ink"));
  }

  // Shows the samples under the pointer: of each curve over time, or else the nearest point.
  read(px, py) {
    const {readout} = this, view = this.views.find(({y}) => py <= y.fromPx && py >= y.toPx);
    const hits = view?.x.holds(px) && view.x.axis.visible ? this.hits(view, px, py) : [];
    readout.replaceChildren();
    readout.hidden = !hits.length;
    if (!hits.length) return;
    const {x, y} = view, [{series: first, i, j}] = hits;
    make(readout, "div").append(`${x.axis.label}: ${x.words(first.x[i])}`);
    if (first.type === "HeatMap") {
      make(readout, "div").append(`${y.axis.label}: ${y.words(first.y[j])}`);
      make(readout, "b").append(`${first.name}: ${format(first.values[i][j])}`);
    } else {
      make(readout, "div").append(y.axis.label);
      for (const {series, i} of hits) {
        const row = make(readout, "div");
        swatch(row, series);
        row.append([series.name, series.detail].filter(Boolean).join(", "), " ");
        make(row, "b").append(format(series.y[i]));
      }
    }
    const left = px + 14 + readout.offsetWidth < this.canvas.clientWidth ? px + 14 : px - 14 - readout.offsetWidth;
    readout.style.cssText = `left:${Math.max(left, 0)}px;top:${py + 10}px`;
  }

  hits({x, y, series}, px, py) {
    const nearest = (values, distance) => values.reduce((best, _, i) => distance(i) < distance(best) || Number.isNaN(distance(best)) ? i : best, 0);
    const hits = series.filter(each => each.name && each.y?.length && each.x).map(each => {
      const across = i => Math.abs(x.px(each.x[i]) - px), up = i => Math.abs(y.px(each.y[i]) - py);
      if (each.type === "HeatMap") return {series: each, i: nearest(each.x, across), j: nearest(each.y, up), px: 0};
      if (this.alongX) {
        const next = Math.min(bisect(each.x, x.value(px)), each.x.length - 1);
        const i = across(next - 1) < across(next) ? next - 1 : next, inside = i > 0 && i < each.x.length - 1;
        return {series: each, i, px: inside ? 0 : across(i)};
      }
      const distance = i => Math.hypot(across(i), up(i)), i = nearest(each.x, distance);
      return {series: each, i, px: distance(i)};
    }).filter(hit => hit.px < 30);
    return this.alongX ? hits : hits.sort((a, b) => a.px - b.px).slice(0, 1);
  }
}
