// What every page shares: times that stay current, live regions, confirmations and keyboard shortcuts.
// Every page also works without it.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Times

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

function showTimes() {
  for (const time of all("time[datetime]")) {
    const moment = new Date(time.dateTime);
    time.title ||= moment.toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
    if (!("ago" in time.dataset)) continue;
    const seconds = (Date.now() - moment) / 1000;
    const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
    const span = unit && `${Math.floor(Math.abs(seconds) / unit[1])} ${unit[0]}`;
    const text = !unit ? "just now" : seconds > 0 ? `${span} ago` : `in ${span}`;
    if (time.textContent !== text) time.textContent = text;
  }
}

showTimes();
setInterval(showTimes, 1000);

// Live regions. htmx gives focus back by id; disclosures are opened again here.

let disclosed = [];
const disclosureName = (details) => details.id || details.querySelector("summary").textContent;

document.addEventListener("htmx:beforeSwap", () => {
  disclosed = all("details[open]").map(disclosureName);
});

document.addEventListener("htmx:afterSwap", () => {
  for (const details of all("details")) details.open ||= disclosed.includes(disclosureName(details));
  showTimes();
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const { status } = detail.xhr;
  document.getElementById("offline").hidden = status > 0 && status < 500;
});

// Forms

const DOUBLE_CLICK_MS = 3000;
let submittedAt = -Infinity;

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  // The second half of a double click would be refused as stale, and that answer would replace the first.
  if (event.timeStamp - submittedAt < DOUBLE_CLICK_MS) event.preventDefault();
  else submittedAt = event.timeStamp;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-autosubmit] select")) target.form.requestSubmit();
  if (target.dataset.ticks) for (const box of all(`[name="${target.dataset.ticks}"]`)) box.checked = target.checked;
});

document.addEventListener("htmx:afterRequest", ({ detail, target }) => {
  if (detail.xhr.status === 204 && target.matches("[data-reset]")) target.reset();
});

document.addEventListener("formdata", ({ formData, target }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

document.addEventListener("click", async ({ target }) => {
  const { copy, opens, print } = target.closest("button")?.dataset ?? {};
  if (opens) document.getElementById(opens).showModal();
  if (print !== undefined) window.print();
  if (copy) {
    const source = document.getElementById(copy);
    getSelection().selectAllChildren(source);
    await navigator.clipboard.writeText(source.textContent.trim());
    target.textContent = "Copied";
  }
});

// Keys. `data-key` clicks its element and `data-focus-key` only moves to it; j and k walk the `data-row` links.

function walk(step) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement);
  rows[Math.max(0, Math.min(rows.length - 1, at + step))]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("input, select, textarea")) {
    if (key === "Escape") target.blur();
    return;
  }
  const clicked = all("[data-key]").find(({ dataset }) => dataset.key === key);
  const focused = all("[data-focus-key]").find(({ dataset }) => dataset.focusKey === key);
  if (clicked) clicked.click();
  else if (focused) focused.focus();
  else if (key === "j" || key === "k") walk(key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});
