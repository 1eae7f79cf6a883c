// A plot in a hidden tab is unpacked and drawn when that is first opened.
const charts = new Map();  // by element, each as a promise

function chartOf(element) {
  if (!charts.has(element)) charts.set(element, unpackPlot(element.dataset.plot).then(plot => new Chart(element, plot)));
  return charts.get(element);
}

// One at a time, so that the page stays responsive.
async function drawVisible() {
  for (const element of document.querySelectorAll("[data-plot]")) {
    if (element.offsetParent !== null) await chartOf(element);
  }
}

for (const tabs of document.querySelectorAll(".tabs")) {
  const [list, ...panels] = tabs.children;
  const buttons = [...list.children];
  for (const chosen of buttons) {
    chosen.addEventListener("click", () => {
      buttons.forEach((button, position) => {
        button.setAttribute("aria-selected", button === chosen);
        panels[position].hidden = button !== chosen;
      });
      drawVisible();
    });
  }
}
drawVisible();

function fitTables() {
  for (const table of document.querySelectorAll("table")) {
    table.classList.remove("stacked");
    const style = getComputedStyle(table.parentNode);
    const room = table.parentNode.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
    table.classList.toggle("stacked", table.offsetWidth > room + 1);
  }
}
addEventListener("resize", fitTables);
fitTables();
