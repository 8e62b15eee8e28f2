// Sorts the tables, unpacks the data and draws the charts. The body gets `data-ready` when all is done.
"use strict";

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const isText = heading.classList.contains("text");
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : isText;
  const compare = isText ? new Intl.Collator(undefined, { numeric: true }).compare : (a, b) => (a > b) - (a < b);
  const key = (cell) => (isText ? cell.textContent : Number(cell.dataset.value ?? -Infinity));
  const rows = [...body.rows].map((row) => [key(row.cells[heading.cellIndex]), row]);
  rows.sort(([a], [b]) => (ascending ? compare(a, b) : compare(b, a)));
  body.append(...rows.map(([, row]) => row));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

async function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function main() {
  for (const heading of document.querySelectorAll("table.sortable th")) {
    heading.addEventListener("click", () => sortBy(heading));
  }
  const packed = document.getElementById("data");
  if (packed) {
    const data = await unpack(packed.textContent);
    if (data.timeline) await new Timeline(data.timeline, data.window).start();
    const others = [
      ...data.steps.map((chart, at) => () => drawSteps(chart, at)),
      ...data.histograms.map((chart, at) => () => drawHistogram(chart, at)),
      ...data.counters.map((chart, at) => () => drawCounter(chart, at, data.window)),
    ];
    for (const draw of others) {
      await new Promise((resolve) => setTimeout(resolve)); // so that the page can be read and used meanwhile
      await draw();
    }
  }
  document.body.dataset.ready = "";
}

main();
