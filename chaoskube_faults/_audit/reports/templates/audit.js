"use strict";
// The page is whole without this script. It adds the filters, and keeps the keyboard's place around a finding's panel.

const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const NAMED_CASES = 8;

function matches({dataset: data}, wanted) {
  const tests = {
    state: (states) => states.split(" ").some((state) => data.state.split(" ").includes(state)),
    environment: (environment) => data.environment === environment,
    namespace: (namespace) => data.namespace === namespace,
    name: (part) => data.name.toLowerCase().includes(part.trim().toLowerCase()),
  };
  // What is not known might match, as the namespace of a file that could not be read.
  return [...wanted].every(([key, value]) => !value || !(key in data) || tests[key](value));
}

// A card shows its first case that matches, and folds the others away.
function arrange({card, cases}) {
  const [first, ...others] = cases.filter((one) => !one.hidden);
  const lead = card.querySelector(".lead"), fold = card.querySelector("details");
  card.hidden = !first;
  if (!first || !fold) return;
  const former = lead.firstElementChild;
  if (former !== first) {
    fold.insertBefore(former, cases[cases.indexOf(former) + 1] ?? null);
    lead.append(first);
  }
  fold.hidden = !others.length;
  fold.querySelector("summary b").textContent = `${others.length} more like this:`;
  fold.querySelector("summary span").textContent =
    others.slice(0, NAMED_CASES).map((one) => one.querySelector(".workload").textContent).join(", ");
}

function enableFilters(form) {
  const entries = all("[data-name], [data-environment]"), rows = all(".grid [data-name]");
  const problems = all(".problem").map((card) => ({card, cases: all(".case", card)}));

  function filter() {
    const wanted = new Map(new FormData(form));
    for (const entry of entries) entry.hidden = !matches(entry, wanted);
    problems.forEach(arrange);
    form.classList.toggle("in-use", [...wanted.values()].some(Boolean));
    for (const note of all(".no-match")) {
      note.hidden = Boolean(note.parentNode.querySelector(":is([data-name], #dependencies > div):not([hidden])"));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    form.querySelector("[role=status]").textContent = `Showing ${shown} of ${rows.length} workloads`;
  }

  form.addEventListener("input", filter);
  form.addEventListener("reset", () => setTimeout(filter)); // the fields are cleared after this event
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  filter();
}

function enableKeys() {
  let opener = null;
  const isOpen = () => document.querySelector(".finding:target");

  function close() {
    location.replace("#closed");
    opener?.focus({preventScroll: true});
  }

  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link?.matches(".close")) {
      event.preventDefault();
      close();
    } else if (link) {
      opener = link;
    }
  });
  addEventListener("keydown", (event) => event.key === "Escape" && isOpen() && close());
}

all(".filters").forEach(enableFilters);
enableKeys();
