// A page that may make no request can only learn of a newer one by reloading. It does so when the reader is idle,
// and takes the reader's place along in the history entry.
const IDLE_MS = 15_000;
const GIVE_UP_MS = 24 * 3600_000;
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const follow = byId("follow");
const valueOf = (control) => (control.type === "checkbox" ? "checked" : "value");

function placeOfFocus() {
  const owner = document.activeElement.closest("[id]");
  return owner && [owner.id, all(FOCUSABLE, owner).indexOf(document.activeElement)];
}

function savePlace() {
  // Sections above may grow, so the place is a distance from the last landmark that has scrolled by.
  const landmark = all("section, .candidate").findLast((each) => each.getBoundingClientRect().top <= 0);
  const place = {
    controls: all("input, select").map((control) => [control.id, control[valueOf(control)]]),
    details: all("details").map((each) => [each.id, each.open]),
    landmark: [landmark?.id, landmark ? landmark.getBoundingClientRect().top : -scrollY],
    cell: [cursor.row, data.columns[cursor.column]?.id, byId("grid-frame").scrollLeft],
    focus: placeOfFocus(),
  };
  history.scrollRestoration = "manual";
  history.replaceState(place, "");
}

function restorePlace({ controls, details, landmark, cell: [row, column, sideways], focus }) {
  for (const [id, value] of controls.filter(([id]) => byId(id))) {
    byId(id)[valueOf(byId(id))] = value;
    byId(id).dispatchEvent(new Event("input"));
  }
  for (const [id, open] of details.filter(([id]) => byId(id))) byId(id).open = open;
  const cell = moveTo(row, data.columns.findIndex(({ id }) => id === column));
  byId("grid-frame").scrollLeft = sideways;
  const owner = focus && byId(focus[0]);
  if (owner) (owner === grid ? cell : (all(FOCUSABLE, owner)[focus[1]] ?? owner))?.focus({ preventScroll: true });
  scrollBy(0, (byId(landmark[0]) ?? document.body).getBoundingClientRect().top - landmark[1]);
  history.replaceState(null, "");
  loaded.then(() => (history.scrollRestoration = "auto"));
}

let lastActive = Date.now();
for (const type of ["keydown", "pointerdown", "pointermove", "wheel", "touchmove"]) {
  addEventListener(type, () => (lastActive = Date.now()), { passive: true });
}

function reloadIfIdle() {
  const busy = document.hidden || dialog.open || String(getSelection()) || Date.now() - lastActive < IDLE_MS;
  if (!follow.checked || busy) return;
  lastActive = Date.now();
  savePlace();
  location.reload();
}

if (follow) {
  follow.checked = Date.now() - Date.parse(byId("written").dateTime) < GIVE_UP_MS;
  setInterval(reloadIfIdle, 1000);
}
if (history.state) restorePlace(history.state);
else openCandidate(location.hash);
