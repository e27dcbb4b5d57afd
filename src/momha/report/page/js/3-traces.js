const dialog = byId("trace");
let unpacked = {}; // Only the last candidate's are kept.

async function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function tracesOf(candidate) {
  await loaded;
  const script = byId(`traces-${candidate}`);
  if (script && unpacked.script !== script) unpacked = { script, traces: unpack(script) };
  return script ? unpacked.traces : { rows: {} };
}

function showBlock([title, numbers], lines) {
  const text = numbers.map((number) => lines[number]).join("\n");
  return text ? [element("h4", {}, title), element("pre", {}, text)] : [element("h3", {}, title)];
}

async function openTrace(candidate, row, wasRun) {
  const { rows, lines } = await tracesOf(candidate);
  const trace = rows[row.id];
  const command = element("code", {}, `momha trace ${dialog.dataset.folder} ${candidate} ${row.id}`);
  const pointer = element("p", {}, trace ? "In full: " : "This trace is not in the page. To see it: ", command);
  const body = byId("trace-body");
  byId("trace-title").textContent = trace ? `${candidate}: ${trace.outcome}` : candidate;
  body.replaceChildren(
    ...(trace?.blocks ?? []).flatMap((block) => showBlock(block, lines)),
    wasRun ? pointer : element("p", {}, "This candidate did not run this row."),
  );
  if (!dialog.open) dialog.showModal();
  body.focus();
  body.scrollTop = 0;
}

byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
