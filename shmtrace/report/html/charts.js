// The charts of steps, durations and counters, and what the timeline shares with them. Times come in nanoseconds.
"use strict";

const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1f2730" };
const GRID = "#e8ebef";
const UNITS = [["s", 1e9], ["ms", 1e6], ["us", 1e3], ["ns", 1]];

// Plotly reads some tags and entities in any text, so every user's text goes through this.
const plain = (text) => text.replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const unitFor = (ns) => UNITS.find(([, size]) => ns >= 0.9995 * size) ?? UNITS.at(-1);

function duration(ns) {
  const [unit, size] = unitFor(ns);
  return `${size === 1 || ns / size >= 100 ? Math.round(ns / size) : (ns / size).toPrecision(3)} ${unit}`;
}

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, style) {
  ruler.font = `${style} ${FONT.size}px ${FONT.family}`;
  return ruler.measureText(text).width;
}

function layout(height, more) {
  return {
    height,
    font: FONT,
    margin: { l: 64, r: 16, t: 8, b: 40 },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#66707c", font: { color: "#1f2730" }, align: "left" },
    showlegend: false,
    ...more,
  };
}

const axis = (more) => ({ gridcolor: GRID, zeroline: false, exponentformat: "none", ...more });

function drawSteps(chart, at) {
  const [unit, size] = unitFor(Math.max(...chart.slowest));
  const x = chart.wall.map((_, step) => step);
  const sums = x.map((step) => chart.parts.reduce((sum, part) => sum + part.ns[step], 0) || 1);
  const traces = chart.parts.map((part) => ({
    type: "bar",
    name: plain(shortened(part.name, 40)),
    x,
    y: part.ns.map((ns, step) => ((ns / sums[step]) * chart.wall[step]) / size || null),
    marker: { color: part.colour, line: { width: 0 } },
    hoverinfo: "text",
    hovertext: part.ns.map(
      (ns, step) =>
        `<b>${plain(chart.labels[step])}</b>: ${duration(chart.wall[step])}<br>${plain(part.name)}: ${duration(ns)}`,
    ),
  }));
  if (chart.each > 1) {
    traces.push({
      mode: "markers",
      name: "slowest step",
      x,
      y: chart.slowest.map((ns) => ns / size),
      marker: { color: "#1f2730", size: 4 },
      hoverinfo: "text",
      hovertext: x.map((step) => `slowest of ${plain(chart.labels[step])}: ${duration(chart.slowest[step])}`),
    });
  }
  const every = [1, 2, 5, 10, 20].find((step) => x.length / step <= 16);
  const ticks = x.filter((step) => step % every === 0);
  const xaxis = axis({
    title: { text: "step" },
    range: [-0.6, Math.max(x.length, 8) - 0.4],
    showgrid: false,
    tickvals: ticks,
    ticktext: ticks.map((step) => chart.numbers[step]),
  });
  const yaxis = axis({ ticksuffix: ` ${unit}`, fixedrange: true, rangemode: "tozero" });
  const more = { barmode: "stack", bargap: 0.12, showlegend: true, xaxis, yaxis };
  return Plotly.newPlot(`steps-${at}`, traces, layout(300, more), CONFIG);
}

function drawHistogram({ counts, edges, colour }, at) {
  const trace = {
    type: "bar",
    x: counts.map((_, bin) => bin + 0.5),
    y: counts.map((count) => count || null),
    width: 0.9,
    marker: { color: colour },
    hoverinfo: "text",
    hovertext: counts.map((count, bin) => `${count.toLocaleString("en")} from ${edges[bin]} to ${edges[bin + 1]}`),
  };
  const ticks = [0, 1, 2, 3].map((third) => (third * counts.length) / 3);
  const top = Math.max(1, Math.log10(Math.max(...counts)));
  const xaxis = axis({
    range: [-0.5, counts.length + 0.5],
    tickvals: ticks,
    ticktext: ticks.map((edge) => edges[edge]),
    tickangle: 0,
    ticks: "outside",
    fixedrange: true,
  });
  const yaxis = axis({
    type: "log",
    range: [-0.4, top + 0.1],
    dtick: Math.ceil(top / 4),
    exponentformat: "SI",
    fixedrange: true,
  });
  const margin = { l: 38, r: 28, t: 6, b: 28 };
  return Plotly.newPlot(`histogram-${at}`, [trace], layout(130, { xaxis, yaxis, margin }), CONFIG);
}

function drawCounter(chart, at, window) {
  const [unit, size] = unitFor(window[1] - window[0]);
  const [suffix, scale] = (chart.sampled && { cpu: ["%", 1], rss: [" MiB", 2 ** 20] }[chart.name]) || ["", 1];
  const traces = chart.lines.map((line) => ({
    mode: line.time.length < 30 ? "lines+markers" : "lines",
    name: plain(line.name),
    x: line.time.map((ns) => ns / size),
    y: line.value.map((value) => value / scale),
    line: { width: 1.5, shape: chart.sampled ? "linear" : "hv" },
    marker: { size: 4 },
    hoverlabel: { namelength: -1 },
  }));
  const xaxis = axis({ range: window.map((ns) => ns / size), ticksuffix: ` ${unit}` });
  const yaxis = axis({ ticksuffix: suffix, rangemode: "tozero", fixedrange: true, exponentformat: "SI" });
  const legend = { orientation: "h", y: -0.15, font: { size: 11 } };
  return Plotly.newPlot(`counter-${at}`, traces, layout(260, { xaxis, yaxis, legend, showlegend: true }), CONFIG);
}
