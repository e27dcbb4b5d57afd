watch(byId("measure"), (name) => all("[data-measure]").forEach((pair) => (pair.hidden = pair.dataset.measure !== name)));

// Pointing at a candidate lights it up in each chart of the section, and spells out its figures.
for (const section of all(".charted")) {
  const points = all(".point", section);
  const light = (event) => {
    const id = event.target.closest(".point")?.dataset.id;
    if (!id) return;
    const lit = points.filter((point) => point.classList.toggle("lit", point.dataset.id === id));
    const words = new Set(lit.map((point) => point.dataset.words));
    section.querySelector(".reading").replaceChildren(element("b", {}, id), `. ${[...words].join(". ")}.`);
  };
  section.addEventListener("pointerover", light);
  section.addEventListener("focusin", light);
}

// A chart is one tab stop, and the arrow keys move within it.
for (const chart of all(".plot svg")) {
  const points = all(".point", chart).sort((a, b) => a.dataset.order - b.dataset.order);
  const makeCurrent = (current) => points.forEach((point) => point.setAttribute("tabindex", point === current ? 0 : -1));
  makeCurrent(chart.querySelector(".best") ?? points[0]);
  chart.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    const next = points[clamp(points.indexOf(event.target) + step, 0, points.length - 1)];
    makeCurrent(next);
    next.focus();
  });
}
