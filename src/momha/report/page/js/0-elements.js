// The files of this folder are joined in order into one script. Text enters the page only as text nodes.
"use strict";

// The packed traces follow the script, so that the page works while they are still being read.
const loaded = new Promise((done) => addEventListener("load", done));
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Calls back now and after each change.
function watch(control, action) {
  control?.addEventListener("input", () => action(control.value));
  if (control) action(control.value);
}

watch(byId("theme"), (theme) => (document.documentElement.dataset.theme = theme));
