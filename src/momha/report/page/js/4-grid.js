// Only one page of rows is in the document at a time, so a large run opens as quickly as a small one.
const PAGE = 20;
const MARKS = { r: ["✓", "right"], p: ["~", "partly right"], w: ["✗", "wrong"], f: ["!", "failed"], "-": ["·", "not run"] };
const data = JSON.parse(byId("grid-data").textContent);
const grid = byId("grid");
const cursor = { row: 0, column: 0 };
let listed = []; // The places of the rows that pass the filters.
let drawnFrom = null;

const marksOf = (id) => data.columns.find((column) => column.id === id)?.marks ?? "";
const [ofBest, ofBaseline] = [marksOf(data.best), marksOf(data.baseline)];
const FILTERS = {
  all: () => true,
  wrong: (at) => ofBest[at] !== "r",
  fixed: (at) => ofBest[at] === "r" && "pwf".includes(ofBaseline[at] ?? "-"),
  broke: (at) => ofBest[at] !== "r" && ofBaseline[at] === "r",
  safety: (at) => data.rows[at].probe,
};

function gridHead() {
  const role = (id) => (id === data.best ? "best\n" : id === data.baseline ? "base\n" : "");
  const heads = data.columns.map(({ id }) => element("th", { title: id, ariaLabel: id }, role(id) + parseInt(id, 10)));
  return element("thead", {}, element("tr", {}, element("th", { ariaLabel: "Example" }), ...heads));
}

function gridRow(at) {
  const { text, probe } = data.rows[at];
  const tag = probe ? [element("span", { className: "tag" }, probe), " "] : [];
  const head = element("th", { scope: "row", title: text }, element("div", {}, ...tag, element("bdi", {}, text)));
  const cells = data.columns.map(({ id, marks }) => {
    const [sign, word] = MARKS[marks[at]];
    return element("td", { className: marks[at], title: `${id}: ${word}`, ariaLabel: word, tabIndex: -1 }, sign);
  });
  return element("tr", {}, head, ...cells);
}

// Returns the cell, if there is one.
function moveTo(row, column) {
  cursor.row = clamp(row, 0, listed.length - 1);
  cursor.column = clamp(column, 0, data.columns.length - 1);
  const from = cursor.row - (cursor.row % PAGE);
  if (from !== drawnFrom) {
    const page = listed.slice(from, from + PAGE);
    grid.replaceChildren(gridHead(), element("tbody", {}, ...page.map(gridRow)));
    byId("shown").textContent = page.length ? `${from + 1} to ${from + page.length} of ${listed.length}` : "No such row";
    drawnFrom = from;
  }
  all("[tabindex='0']", grid).forEach((cell) => (cell.tabIndex = -1));
  const cell = grid.tBodies[0].rows[cursor.row - from]?.cells[cursor.column + 1];
  if (cell) cell.tabIndex = 0;
  return cell;
}

function filterRows() {
  const [passes, wanted] = [FILTERS[byId("which").value], byId("find").value.toLowerCase()];
  listed = [...data.rows.keys()].filter((at) => passes(at) && data.rows[at].text.toLowerCase().includes(wanted));
  drawnFrom = null;
  moveTo(0, cursor.column);
}

function openCell() {
  const [{ id, marks }, at] = [data.columns[cursor.column], listed[cursor.row]];
  openTrace(id, data.rows[at], marks[at] !== "-");
}

grid.addEventListener("click", (event) => {
  const cell = event.target.closest("td");
  if (!cell) return;
  moveTo(drawnFrom + cell.parentElement.sectionRowIndex, cell.cellIndex - 1).focus();
  openCell();
});

grid.addEventListener("keydown", (event) => {
  const far = event.ctrlKey ? Infinity : 0;
  const step = {
    ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
    PageUp: [-PAGE, 0], PageDown: [PAGE, 0], Home: [-far, -Infinity], End: [far, Infinity],
  }[event.key];
  if (event.altKey || !(step || event.key === "Enter" || event.key === " ")) return;
  event.preventDefault();
  if (step) moveTo(cursor.row + step[0], cursor.column + step[1]).focus();
  else openCell();
});

byId("earlier").addEventListener("click", () => moveTo(drawnFrom - PAGE, cursor.column));
byId("later").addEventListener("click", () => moveTo(drawnFrom + PAGE, cursor.column));
byId("which").addEventListener("input", filterRows);
watch(byId("find"), filterRows);
