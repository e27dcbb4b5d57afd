function colourDiff(diff) {
  const lines = diff.textContent.split("\n");
  const colour = (line, at) => (at > 1 && { "+": "r", "-": "w" }[line[0]]) || "";
  diff.replaceChildren(...lines.map((line, at) => element("span", { className: colour(line, at) }, `${line}\n`)));
}

for (const diff of all(".diff")) diff.parentElement.addEventListener("toggle", () => colourDiff(diff), { once: true });

function openCandidate(hash) {
  const candidate = hash.startsWith("#c-") && byId(hash.slice(1));
  if (!candidate) return;
  candidate.open = true;
  setTimeout(() => candidate.querySelector("summary").focus()); // After the browser's own jump.
}

document.addEventListener("click", (event) => openCandidate(event.target.closest("a")?.getAttribute("href") ?? ""));
