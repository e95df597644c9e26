"use strict";
// Names and paths are the user's text. They reach the page only through textContent and attributes.
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { field, questions } = data;
const examples = new Map(data.examples);
const KEY = `zoograft review ${data.identity}`;
const KEYS = 9, MOST_UNDONE = 500;
// An earlier page's answer must not count for a later page that doubts it, so the doubted labels are part of the id.
for (const question of questions) question.id = [question.sha256, ...question.was].join("\n");

// A decision is what the corrections file says of a picture: {label}, {tags}, {values} or {leave_out}.
let work = { decisions: {}, history: [], at: null, isSaved: true };
let at = 0, cursor = 0, choices = [], isStored = true;

function load() {
  try {
    work = JSON.parse(localStorage.getItem(KEY)) ?? work;
  } catch {
    isStored = false;
  }
}

function store() {
  work.at = questions[at]?.id ?? null;
  try {
    localStorage.setItem(KEY, JSON.stringify(work));
  } catch {
    isStored = false;
  }
}

const decisionOf = question => work.decisions[question.id];
const labelOf = question => decisionOf(question)?.[field] ?? question.given ?? question.suggested;
const folded = text => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_]+|(?<=\p{L})-(?=\p{L})/gu, " ").trim().toLowerCase();

function labelText(label) {
  if (field === "label") return label;
  if (field === "tags") return label.join(", ") || "no tags";
  return Object.entries(label).map(([name, value]) => `${name} ${value}`).join(", ");
}

const decisionText = decision => (decision.leave_out ? "left out" : labelText(decision[field]));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Deciding

function decide(decision, { stay = false } = {}) {
  const question = questions[at];
  if (!question) return;
  work.history = [...work.history.slice(-MOST_UNDONE), [question.id, decisionOf(question) ?? null]];
  work.decisions[question.id] = decision;
  work.isSaved = false;
  $("last").textContent = `Picture ${at + 1}: ${decisionText(decision)}`;
  const open = questions.findIndex((other, index) => index > at && !decisionOf(other));
  go(stay ? at : open < 0 ? questions.length : open);
}

function choose(name) {
  if (field === "label") return decide({ label: name });
  const tags = labelOf(questions[at]);
  decide({ tags: tags.includes(name) ? tags.filter(tag => tag !== name) : [...tags, name].sort() }, { stay: true });
}

function accept() {
  if (!questions[at]) return save();
  if (field !== "values") return decide({ [field]: labelOf(questions[at]) });
  const inputs = [...$("choices").querySelectorAll("input")];
  if (inputs.every(input => input.reportValidity())) {
    decide({ values: Object.fromEntries(inputs.map(input => [input.name, input.valueAsNumber])) });
  }
}

const positionOf = id => questions.findIndex(question => question.id === id);
const lastStep = () => work.history.findLastIndex(([id]) => positionOf(id) >= 0);

function undo() {
  if (lastStep() < 0) return;
  const [[id, before]] = work.history.splice(lastStep(), 1);
  if (before) work.decisions[id] = before;
  else delete work.decisions[id];
  work.isSaved = false;
  $("last").textContent = `Picture ${positionOf(id) + 1}: undone`;
  go(positionOf(id));
}

function go(position) {
  at = Math.max(0, Math.min(position, questions.length));
  $("search").value = "";
  document.activeElement?.blur();
  store();
  draw();
}

// Saving

function corrections() {
  const unlabelled = questions.filter(question => question.reason === "unlabelled");
  // Pictures that were picked for being hard are no fair sample, until all the others have labels too.
  const isComplete = data.isWhole && unlabelled.every(decisionOf), settled = new Set(data.settled);
  // A random draw takes the lowest hashes. It is fair only with the earlier picks that it would have taken too.
  const lastDrawn = (data.isFair && unlabelled.findLast(decisionOf)?.sha256) || "";
  const isFair = sha256 => settled.has(sha256) && (isComplete || sha256 < lastDrawn);
  const earlier = data.earlier.map(each => (isFair(each.sha256) ? { ...each, picked: false } : each));
  const own = questions.filter(decisionOf).map(question => {
    const { path, sha256, bytes, was, relabels, reason } = question;
    const picked = reason === "unlabelled" ? !data.isFair && !isComplete : earlier.some(each => each.sha256 === sha256 && each.picked);
    return { path, sha256, bytes, ...decisionOf(question), was, picked, relabels };
  });
  return [...earlier, ...own];
}

function save() {
  if ($("save").disabled) return;
  const lines = corrections().map(each => JSON.stringify(each)).join(",\n");
  const file = new Blob([`{"zoo_corrections": 1, "corrections": [\n${lines}\n]}\n`], { type: "application/json" });
  element("a", { href: URL.createObjectURL(file), download: data.file }).click();
  work.isSaved = true;
  store();
  drawProgress();
  $("next-step").hidden = false;
}

// Drawing

function allNames() {
  const added = [...data.earlier, ...questions.map(decisionOf)].flatMap(each => each?.[field] ?? []);
  return [...new Set([...data.names, ...added])];
}

/** With few names, each keeps its key. With many, the keys go to the picture's likeliest. */
function choicesFor(question) {
  const names = allNames(), typed = $("search").value.replace(/\s+/g, " ").trim(), sought = folded(typed);
  const own = [question.given ?? [], question.suggested].flat();
  const ranked = [...new Set([...own, ...question.hints.map(([name]) => name), ...names])];
  if (sought) {
    const rank = name => (name === typed ? 0 : folded(name) === sought ? 1 : folded(name).startsWith(sought) ? 2 : 3);
    const found = ranked.filter(name => folded(name).includes(sought)).sort((one, other) => rank(one) - rank(other));
    const isKnown = found.some(name => rank(name) < 2);
    return [...found.map(name => ({ name })), ...(isKnown ? [] : [{ name: typed, isNew: true }])];
  }
  // Classes that are digits themselves would be confused with any other keys.
  if (names.every(name => /^\d$/.test(name))) return names.map(name => ({ name, key: name }));
  const keyed = data.names.length <= KEYS + 1 ? names.slice(0, KEYS + 1) : ranked.slice(0, KEYS);
  return [
    ...keyed.map((name, index) => ({ name, key: String((index + 1) % 10) })),
    ...names.filter(name => !keyed.includes(name)).map(name => ({ name })),
  ];
}

function drawChoices() {
  const question = questions[at], hints = new Map(question.hints), label = labelOf(question);
  if (field === "values") {
    const rows = data.names.map(name => element("label", {},
      element("span", {}, element("bdi", { textContent: name }), element("small", { textContent: ` the model expects ${hints.get(name)}` })),
      element("input", { type: "number", step: "any", required: true, name, value: label[name], onfocus: event => event.target.select() })));
    return $("choices").replaceChildren(...rows);
  }
  choices = choicesFor(question);
  const chosen = decisionOf(question)?.leave_out ? [] : [label].flat();
  $("choices").replaceChildren(...choices.map(({ name, key, isNew }, index) => {
    const hint = isNew ? `new ${field === "tags" ? "tag" : "class"}` : hints.get(name);
    const button = element("button", { className: "choice", onclick: () => choose(name) },
      key && element("kbd", { textContent: key }),
      examples.get(name) && element("img", { src: examples.get(name), alt: "" }),
      element("bdi", { textContent: name }),
      hint && element("small", { textContent: hint }));
    button.setAttribute("aria-pressed", chosen.includes(name));
    button.classList.toggle("cursor", Boolean($("search").value.trim()) && index === cursor);
    return button;
  }));
  $("choices").scrollTop = 0;
  $("choices").querySelector(".cursor")?.scrollIntoView({ block: "nearest" });
}

function reasonFor(question) {
  const strong = text => element("b", {}, element("bdi", { textContent: text }));
  const decision = decisionOf(question), suggested = strong(labelText(question.suggested));
  if (decision) return ["Your answer: ", strong(decisionText(decision)), "."];
  if (question.reason === "conflict") return ["Its copies are labelled ", strong(question.was.join(" and ")), ". Which is right?"];
  if (question.reason === "suspect") return ["Labelled ", strong(labelText(question.given)), ", but it looks like ", suggested, "."];
  return [question.unknown ? "Unlike all that the model knows. Its best guess is " : "No label yet. The model says ", suggested, "."];
}

function drawProgress() {
  const done = questions.filter(decisionOf).length;
  $("tally").textContent = `${done} of ${questions.length} done${done && !work.isSaved ? ", not saved" : ""}`;
  Object.assign($("progress"), { max: questions.length || 1, value: done });
  $("save").disabled = !done;
  $("undo").disabled = lastStep() < 0;
  $("next-step").hidden ||= !work.isSaved;
  $("warning").hidden = isStored;
  $("warning").textContent = "This browser does not let the page keep your work. Save it before you close or reload.";
  $("end-title").textContent = questions.length ? `${done} of ${questions.length} done` : "There is nothing to review";
  $("end-text").textContent = !questions.length ? "Every picture has a label, and none looks wrong."
    : `${done < questions.length ? "Those that you skipped stay as they are. " : ""}Save your corrections, and train again.`;
  questions.forEach((question, index) => {
    const tile = tiles[index], decision = decisionOf(question);
    const text = decision ? decisionText(decision) : question.given === null ? String(index + 1) : `${index + 1} suspect`;
    tile.className = !decision ? "" : decision.leave_out ? "out" : "done";
    if (tile.lastChild.textContent !== text) tile.lastChild.textContent = text;
    tile.setAttribute("aria-current", index === at);
  });
}

function draw() {
  const question = questions[at];
  drawProgress();
  $("question").hidden = $("leave-out").disabled = $("skip").disabled = !question;
  $("end").hidden = Boolean(question);
  $("back").disabled = at === 0;
  $("accept").disabled = !question && $("save").disabled;
  $("accept-text").textContent = !question ? "Save" : question.given === null || decisionOf(question) ? "Accept" : "Keep";
  $("leave-out").setAttribute("aria-pressed", Boolean(question && decisionOf(question)?.leave_out));
  if (!question) return;
  $("picture").src = question.picture;
  $("position").textContent = `${at + 1}.`;
  $("name").textContent = question.name;
  $("reason").replaceChildren(...reasonFor(question));
  drawChoices();
}

// Keys and touches

function onSearchKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") go(at);
  else if (event.key === "Enter") $("search").value.trim() ? choose(choices[cursor].name) : accept();
  else if (step) {
    cursor = (cursor + step + choices.length) % choices.length;
    drawChoices();
  } else return;
  event.preventDefault();
}

function onKey(event) {
  const { key, target } = event, isTyping = target.tagName === "INPUT";
  // A key that is held down must not answer pictures that nobody has looked at.
  if (event.isComposing || (event.repeat && !key.startsWith("Arrow") && !(isTyping && key !== "Enter"))) return;
  if (event.ctrlKey || event.metaKey) {
    const action = { s: save, z: isTyping ? null : undo }[key.toLowerCase()];
    if (action) event.preventDefault();
    return action?.();
  }
  if (target === $("search")) return onSearchKey(event);
  if (event.altKey || (target.tagName === "BUTTON" && (key === "Enter" || key === " "))) return;
  const choice = field !== "values" && questions[at] && choices.find(each => each.key === key);
  if (key === "Enter") accept();
  else if (key === "Escape") go(at);
  else if (isTyping) return;
  else if (key === "ArrowLeft" || key === "ArrowRight") go(at + (key === "ArrowLeft" ? -1 : 1));
  else if (!questions[at]) return;
  else if (key === "Delete" || (key === "Backspace" && navigator.platform.startsWith("Mac"))) decide({ leave_out: true });
  else if (choice) choose(choice.name);
  else if (field === "values") return /^[-\d.,]$/.test(key) ? $("choices").querySelector("input").focus() : undefined;
  else if (key === "/") $("search").focus();
  else return /^[^\d\s]$/u.test(key) ? $("search").focus() : undefined;
  event.preventDefault();
}

const tiles = questions.map((question, index) =>
  element("button", { title: question.name, tabIndex: -1, onclick: () => (go(index), scrollTo(0, 0)) },
    element("img", { loading: "lazy", src: question.picture, alt: "" }), element("bdi", {})));
$("overview").append(...tiles);

$("search").hidden = field === "values";
$("search").placeholder = $("search").ariaLabel = `Type to find or add a ${field === "tags" ? "tag" : "class"}`;
$("search").oninput = () => ((cursor = 0), drawChoices());
$("back").onclick = () => go(at - 1);
$("skip").onclick = () => go(at + 1);
$("leave-out").onclick = () => decide({ leave_out: true });
$("accept").onclick = accept;
$("undo").onclick = undo;
$("save").onclick = save;
addEventListener("keydown", onKey);
// A clicked button takes no focus, so that Enter goes on meaning "accept".
addEventListener("mousedown", event => event.target.closest?.("button") && event.preventDefault());
addEventListener("storage", event => event.key === KEY && (load(), drawProgress()));
addEventListener("beforeunload", event => !isStored && !work.isSaved && event.preventDefault());

load();
const firstOpen = questions.findIndex(question => !decisionOf(question));
go(positionOf(work.at) >= 0 ? positionOf(work.at) : firstOpen < 0 ? questions.length : firstOpen);
