// The timeline. At each zoom the widest spans in view are bars; the rest are summed into a heat map under them, with
// the cells that were summed when the file was made. So drawing takes about as long whatever the trace's size.
"use strict";

const MOST_DRAWN = 1200;
const COLUMNS = 400; // of the heat map
const MOVES = { in: [1 / 3, 0], out: [3, 0], earlier: [1, -0.5], later: [1, 0.5], reset: [Infinity, 0] };
const SHADES = 4;
const DEATH = "#c92a2a";
const TERMINATED = "#3d4650";

class Timeline {
  constructor(data, window) {
    Object.assign(this, data);
    const padded = ([from, to]) => {
      to = Math.max(to, ...this.rows.map((row) => row.death?.at ?? to));
      return [from - (to - from) / 100, to + (to - from) / 100];
    };
    [this.whole, this.focus] = [padded(window), padded(this.focus)];
    [this.unit, this.size] = unitFor(this.whole[1]);
    this.element = document.getElementById("timeline");
    this.choice = document.getElementById("colour-by");
    this.unfinished = new Set(this.bars.unfinished);
    this.endLost = new Set(this.bars.endLost);
    this.slots = 0;
    this.rows.forEach((row, at) => {
      row.cells = this.cells?.rows[at];
      row.top = this.slots;
      this.slots += row.slots + (row.cells ? 1 : 0);
      row.bottom = this.slots;
    });
    this.slotHeight = Math.max(15, Math.min(24, 560 / this.slots));
    this.labels = this.rows.map((row, at) => this.rowLabel(row, this.rows[at - 1]));
  }

  async start() {
    this.drawLegend();
    await this.draw(this.focus);
    this.element.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) {
        this.draw(this.element.layout.xaxis.range.map((x) => x * this.size));
      }
    });
    this.element.on("plotly_doubleclick", () => this.draw(this.whole));
    this.choice.addEventListener("change", () => {
      this.drawLegend();
      this.draw(this.range);
    });
    for (const button of document.querySelectorAll("[data-move]")) {
      button.addEventListener("click", () => this.move(button.dataset.move));
    }
  }

  move(how) {
    const [from, to] = this.range;
    const [scale, shift] = MOVES[how];
    const length = Math.min((to - from) * scale, this.whole[1] - this.whole[0]);
    const wanted = (from + to) / 2 + shift * length - length / 2;
    const start = Math.max(this.whole[0], Math.min(wanted, this.whole[1] - length));
    this.draw([start, start + length]);
  }

  drawLegend() {
    const by = this.choice.value;
    const used = new Set(this.bars.paint[by]);
    for (const { cells } of this.rows) cells?.paint[by].forEach((paint, at) => cells.percent[at] && used.add(paint));
    const key = (text, className, colour = "", mark = "") => {
      const [whole, swatch] = [document.createElement("span"), document.createElement("span")];
      whole.className = "key";
      Object.assign(swatch, { className, textContent: mark }).style.background = colour;
      whole.append(swatch, text);
      return whole;
    };
    const keys = this.legends[by].filter((_, paint) => used.has(paint)).map(([text, colour]) => key(text, "swatch", colour));
    if (this.unfinished.size) keys.push(key("never ended", "swatch unfinished"));
    const deaths = this.rows.flatMap((row) => row.death ?? []);
    if (deaths.some((death) => !death.terminated)) keys.push(key("died", "cross death", "", "✖"));
    if (deaths.some((death) => death.terminated)) keys.push(key("terminated by its parent", "cross", "", "✖"));
    document.getElementById("legend").replaceChildren(...keys);
  }

  // The bars in view: those to draw, and those that are too narrow or too many.
  inView([from, to]) {
    const { start, duration } = this.bars;
    const width = (bar) => (this.unfinished.has(bar) ? Infinity : duration[bar]);
    const seen = [];
    for (let bar = 0; bar < start.length; bar++) if (start[bar] <= to && start[bar] + duration[bar] >= from) seen.push(bar);
    if (seen.length <= MOST_DRAWN) return [seen, []];
    const least = Math.max(Float64Array.from(seen, width).sort().at(-MOST_DRAWN), (to - from) / COLUMNS);
    const [wide, narrow] = [[], []];
    for (const bar of seen) (width(bar) >= least && wide.length < 2 * MOST_DRAWN ? wide : narrow).push(bar);
    return [wide, narrow];
  }

  rowName(row) {
    return plain(row.thread ? `${row.process}, ${row.thread}` : row.process);
  }

  // The width is measured here: to find a margin itself, Plotly draws the whole chart twice.
  rowLabel(row, above) {
    const label = (text, style, marked) => ({ markup: marked(plain(text)), width: textWidth(text, style) });
    if (row.thread && above?.process === row.process) return label(row.thread, "italic", (text) => `<i>${text}</i>`);
    if (!row.death || row.death.terminated) return label(row.process, "normal", (text) => text);
    return label(row.process, "bold", (text) => `<b><span style="color:${DEATH}">${text}</span></b>`);
  }

  barTrace(drawn, [from, to]) {
    const { start, duration: ns, row, slot, name, names, paint } = this.bars;
    const legend = this.legends[this.choice.value];
    const pixel = (to - from) / (0.8 * this.element.clientWidth);
    const left = (bar) => Math.max(start[bar], from);
    const length = (bar) => Math.max(Math.min(start[bar] + ns[bar], to) - left(bar), pixel);
    const title = (bar) => `${names[name[bar]]} ${this.bars.arguments[bar] ?? ""}`.trim();
    const label = (bar) => {
      const room = Math.floor(length(bar) / pixel / 7) - 1;
      const whole = [title(bar), names[name[bar]]].find((text) => text.length <= room);
      return whole ?? (room > 12 ? shortened(title(bar), room) : "");
    };
    const took = (bar) =>
      this.endLost.has(bar)
        ? "its end was dropped"
        : `${this.unfinished.has(bar) ? "never ended: open for" : "took"} ${duration(ns[bar])}`;
    return {
      type: "bar",
      orientation: "h",
      y: drawn.map((bar) => this.rows[row[bar]].top + slot[bar] + 0.5),
      base: drawn.map((bar) => left(bar) / this.size),
      x: drawn.map((bar) => length(bar) / this.size),
      width: 0.86,
      marker: {
        color: drawn.map((bar) => legend[paint[this.choice.value][bar]][1]),
        line: {
          color: drawn.map((bar) => (this.unfinished.has(bar) ? DEATH : "#fff")),
          width: drawn.map((bar) => (this.unfinished.has(bar) ? 2 : length(bar) > 4 * pixel ? 0.7 : 0)),
        },
      },
      text: drawn.map((bar) => plain(label(bar))),
      textposition: "inside",
      insidetextanchor: "start",
      textangle: 0,
      constraintext: "none",
      textfont: { size: 11, color: "#10161c" },
      hoverinfo: "text",
      hovertext: drawn.map(
        (bar) =>
          `<b>${plain(names[name[bar]])}</b> ${plain(this.bars.arguments[bar] ?? "")}<br>` +
          `${took(bar)}, from ${duration(start[bar])}<br>${this.rowName(this.rows[row[bar]])}`,
      ),
    };
  }

  heatTrace(narrow, [from, to]) {
    const by = this.choice.value;
    const legend = this.legends[by];
    const width = (to - from) / COLUMNS;
    const filled = new Float32Array(this.slots * COLUMNS * legend.length); // the share of each cell, by paint
    const add = (slot, start, end, paint, share) => {
      const [first, last] = [Math.max((start - from) / width, 0), Math.min((end - from) / width, COLUMNS)];
      for (let column = Math.floor(first); column < last; column++) {
        const covered = Math.min(last, column + 1) - Math.max(first, column);
        filled[(slot * COLUMNS + column) * legend.length + paint] += covered * share;
      }
    };
    const { start, duration: ns, row, slot, paint } = this.bars;
    for (const bar of narrow) add(this.rows[row[bar]].top + slot[bar], start[bar], start[bar] + (ns[bar] || 1), paint[by][bar], 1);
    for (const { cells, bottom } of this.rows) {
      cells?.percent.forEach((percent, at) => {
        const begins = this.cells.start + at * this.cells.width;
        if (percent) add(bottom - 1, begins, begins + this.cells.width, cells.paint[by][at], percent / 100);
      });
    }
    const [z, text] = [[], []];
    for (let slot = 0; slot < this.slots; slot++) {
      z.push(Array(COLUMNS).fill(null));
      text.push(Array(COLUMNS).fill(""));
      for (let column = 0; column < COLUMNS; column++) {
        const first = (slot * COLUMNS + column) * legend.length;
        let [sum, most] = [0, 0];
        for (let paint = 0; paint < legend.length; paint++) {
          sum += filled[first + paint];
          if (filled[first + paint] > filled[first + most]) most = paint;
        }
        if (!sum) continue;
        z[slot][column] = most * SHADES + Math.min(SHADES - 1, Math.floor(sum * SHADES)) + 0.5;
        const share = Math.ceil(100 * Math.min(sum, 1));
        text[slot][column] = `Many spans, summed: they fill ${share}% of the time here<br>mostly ${plain(legend[most][0])}`;
      }
    }
    const steps = legend.length * SHADES;
    const colorscale = Array.from({ length: 2 * steps }, (_, edge) => {
      const step = edge >> 1;
      const rgb = legend[Math.floor(step / SHADES)][1].match(/\w\w/g).map((hex) => parseInt(hex, 16));
      const strength = ((step % SHADES) + 1.5) / (SHADES + 0.5);
      return [(step + (edge & 1)) / steps, `rgb(${rgb.map((part) => Math.round(255 - (255 - part) * strength))})`];
    });
    const place = { x0: (from + width / 2) / this.size, dx: width / this.size, y0: 0.5, dy: 1 };
    const scale = { colorscale, zmin: 0, zmax: steps, showscale: false };
    return { type: "heatmap", z, text, hoverinfo: "text", hoverongaps: false, ...place, ...scale };
  }

  deathTrace() {
    const dead = this.rows.filter((row) => row.death);
    return {
      mode: "markers",
      x: dead.map((row) => row.death.at / this.size),
      y: dead.map((row) => (row.top + row.bottom) / 2),
      marker: { symbol: "x", size: 15, color: dead.map(({ death }) => (death.terminated ? TERMINATED : DEATH)), line: { color: "#fff", width: 1 } },
      hoverinfo: "text",
      hovertext: dead.map((row) => `${plain(row.process)} ${plain(row.death.how)}`),
    };
  }

  draw(range) {
    if (range[1] - range[0] < 20) range = [range[0], range[0] + 20];
    this.range = range;
    const [drawn, narrow] = this.inView(range);
    const traces = [this.barTrace(drawn, range), this.deathTrace()];
    if (narrow.length || this.cells) traces.push(this.heatTrace(narrow, range));
    const xaxis = axis({ range: range.map((ns) => ns / this.size), ticksuffix: ` ${this.unit}`, side: "top", ticks: "" });
    const yaxis = axis({
      range: [this.slots, 0],
      fixedrange: true,
      showgrid: false,
      ticks: "",
      tickvals: this.rows.map((row) => row.top + 0.5),
      ticktext: this.labels.map((label) => label.markup),
      ticklabelstandoff: 6,
    });
    const path = this.rows.map(({ bottom }) => `M0,${bottom}H1`).join(""); // one shape, since each is slow to draw
    const shapes = [{ type: "path", xref: "paper", path, line: { color: "#c5ccd4", width: 1 } }];
    const margin = { l: 12 + Math.max(...this.labels.map((label) => label.width)), r: 16, t: 24, b: 6 };
    const more = { xaxis, yaxis, shapes, margin, barmode: "overlay", hovermode: "closest" };
    return Plotly.react(this.element, traces, layout(this.slots * this.slotHeight + 30, more), { ...CONFIG, doubleClick: false });
  }
}
