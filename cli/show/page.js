"use strict";
const [COPY, REDUCE, SIGNAL, WAIT] = [0, 1, 2, 3];
const [INPUT, OUTPUT, SCRATCH] = [0, 1, 2];
const BUFFERS = ["input slice", "output slice", "scratch slot"];
const MOST_CELLS = 3000, MOST_SENTENCES = 100, MOST_TERMS = 16, MOST_ZOOM = 1.5, PLAY_MILLISECONDS = 700;

const byId = id => document.getElementById(id);
const plan = JSON.parse(byId("plan").textContent);
const origins = Array.from(byId("origins").children, item => item.textContent);
const steps = plan.steps.map((packed, number) => {
  const [rank, lane, kind, peer, index, moment, value, stuck, faulty, origin, line, ...rest] = packed;
  const [to, ...from] = rest.map(([rank, buffer, index, writer]) => ({rank, buffer, index, writer}));
  const parts = [byId("s" + number)].filter(Boolean);
  return {number, rank, lane, kind, peer, index, moment, value, stuck, faulty, origin, line, to, from, parts};
});
for (const arrow of document.querySelectorAll("[data-to]"))
  steps[arrow.dataset.to].parts.push(arrow);
const schedule = steps.filter(step => !step.stuck).sort((a, b) => a.moment - b.moment || a.number - b.number);
const keyOf = slice => `${slice.rank} ${slice.buffer} ${slice.index}`;
const cells = new Map();
let now = 0, timer = 0;

function make(tag, parent, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function draw(tag, parent, attributes) {
  const element = parent.appendChild(document.createElementNS(byId("lanes").namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes))
    element.setAttribute(name, value);
  return element;
}

function addDot(parent, rank) {
  const dot = make("span", parent, plan.ranks[rank].letter);
  dot.className = "dot";
  dot.style.background = plan.ranks[rank].colour;
}

/* Words. */

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameStep = step => plan.foreign ? origins[step.origin]
  : `rank ${step.rank}’s step ${step.number - plan.ranks[step.rank].first}`;

function nameSlice(slice, rank) {
  return `${slice.rank === rank ? "its" : `rank ${slice.rank}’s`} ${BUFFERS[slice.buffer] ?? "message"} ${slice.index}`;
}

function describe(step) {
  const from = step.from.map(slice => nameSlice(slice, step.rank));
  if (step.kind === COPY)
    return `copies ${from[0]} to ${nameSlice(step.to, step.rank)}`;
  if (step.kind === REDUCE)
    return `combines ${from.length > 3 ? counted(from.length, "slice") : from.join(" and ")} into ${nameSlice(step.to, step.rank)}`;
  if (step.kind === SIGNAL)
    return `raises its signal ${step.index}`;
  if (step.kind === WAIT)
    return `${step.stuck ? "waits for ever for" : "hears"} signal ${step.index} of rank ${step.peer}`;
  return `waits for its own step ${step.index}`;
}

/* What a slice holds, with brackets in the order in which it was combined. Overspends if that is too long. */
function formula(slice, budget) {
  while (slice.writer >= 0 && steps[slice.writer].from.length === 1)
    slice = steps[slice.writer].from[0];
  if (slice.writer < 0) {
    const exists = slice.buffer === INPUT && slice.index < plan.ranks[slice.rank]?.inputs.length;
    const subscript = String(slice.index).replace(/\d/g, digit => "₀₁₂₃₄₅₆₇₈₉"[digit]);
    return exists ? plan.ranks[slice.rank].letter + (plan.numbered ? subscript : "") : "?";
  }
  budget.terms -= steps[slice.writer].from.length - 1;
  if (budget.terms <= 0)
    return "";
  let terms = steps[slice.writer].from.map(input => formula(input, budget));
  while (terms.length > 1)
    terms = terms.flatMap((term, i) => i % 2 ? [] : i + 1 < terms.length ? `(${term} + ${terms[i + 1]})` : term);
  return terms[0];
}

/* Whether an earlier step of its lane never ends. */
function isUnreached(step) {
  return steps.slice(plan.ranks[step.rank].first, step.number).some(other => other.lane === step.lane && other.stuck);
}

function addSentence(step) {
  const item = make("li", byId("sentences"));
  const source = `${step.lane ? `, lane ${step.lane}` : ""}${origins[step.origin] ? ` · ${origins[step.origin]}:${step.line}` : ""}`;
  addDot(item, step.rank);
  item.append(isUnreached(step) ? `never gets to this: ${describe({...step, stuck: 0})}` : describe(step));
  const budget = {terms: MOST_TERMS}, sum = step.to && !step.stuck ? formula({writer: step.number}, budget) : "";
  if (sum && budget.terms > 0)
    make("b", item, ` = ${sum.replace(/^\((.*)\)$/, "$1")}`);
  make("small", item, nameStep(step) + (plan.foreign ? "" : source));
  item.className = step.faulty ? "linked guilty" : "linked";
  item.onclick = () => chooseStep(step);
}

function narrate(heading, listed, otherwise) {
  byId("heading").textContent = heading;
  byId("sentences").replaceChildren();
  listed.slice(0, MOST_SENTENCES).forEach(addSentence);
  if (listed.length > MOST_SENTENCES)
    make("li", byId("sentences"), `and ${listed.length - MOST_SENTENCES} more`);
  if (!listed.length)
    make("li", byId("sentences"), otherwise);
}

/* The ranks' memory. */

function addCell(parent, slice, initial) {
  const box = draw("svg", parent, {class: "cell", viewBox: "-3 -3 50 47"});
  const chip = draw("use", box, {href: "#v" + initial});
  draw("rect", box, {class: "ring", x: -2, y: -2, width: 48, height: 34, rx: 8});
  draw("text", box, {class: "place", x: 22, y: 42}).textContent = slice.index;
  box.id = "cell-" + keyOf(slice).replaceAll(" ", "-");
  box.onclick = () => chooseCell(slice);
  cells.set(keyOf(slice), {box, chip, initial, shown: initial});
}

function buildMemory() {
  const most = Math.floor(MOST_CELLS / 3 / plan.ranks.length);
  plan.ranks.forEach((about, rank) => {
    const row = make("tr", byId("cells")), label = make("th", row);
    addDot(label, rank);
    label.append(`rank ${rank}`);
    for (const [buffer, count] of [[INPUT, about.inputs.length], [SCRATCH, about.slots], [OUTPUT, about.outputs]]) {
      const place = make("td", row);
      for (let index = 0; index < Math.min(count, most); index++)
        addCell(place, {rank, buffer, index}, buffer === INPUT ? about.inputs[index] : 0);
      if (count > most)
        make("div", place, `and ${count - most} more`);
    }
  });
}

function showMemory(active) {
  const held = new Map();
  for (const step of schedule) {
    if (step.to && step.moment <= now)
      held.set(keyOf(step.to), step.value);
  }
  for (const [key, cell] of cells) {
    const value = held.get(key) ?? cell.initial;
    if (value !== cell.shown)
      cell.chip.setAttribute("href", "#v" + (cell.shown = value));
  }
  for (const step of active.filter(step => step.to && !step.stuck)) {
    step.from.forEach(slice => cells.get(keyOf(slice))?.box.classList.add("read"));
    cells.get(keyOf(step.to))?.box.classList.add("written");
  }
}

/* Moving through time. */

function reveal(element, vertically) {
  const scroller = byId("scroller"), view = scroller.getBoundingClientRect(), box = element.getBoundingClientRect();
  if (box.left < view.left + byId("labels").getBoundingClientRect().width || box.right > view.right - 20)
    scroller.scrollLeft += box.left - view.left - view.width / 2;
  if (vertically && (box.top < view.top || box.bottom > view.bottom - 20))
    scroller.scrollTop += box.top - view.top - view.height / 2;
}

function clearMarks(...names) {
  for (const element of document.querySelectorAll(names.map(name => "." + name).join()))
    element.classList.remove(...names);
}

function goTo(moment, chosen) {
  now = Math.max(0, Math.min(plan.moments, moment));
  const active = chosen ? [chosen] : steps.filter(step => step.moment === now);
  clearMarks("now", "active", "chosen", "read", "written");
  const column = byId("m" + now);
  byId("veil").setAttribute("x", column ? column.x.baseVal.value + column.width.baseVal.value : "100%");
  active.forEach(step => step.parts.forEach(part => part.classList.add(chosen ? "chosen" : "now", "active")));
  column?.classList.add("now");
  byId("slider").value = now;
  byId("clock").textContent = now ? `moment ${now} of ${plan.moments}` : "before the call";
  showMemory(active);
  narrate(chosen ? "This step" : now ? `At moment ${now}` : "Before the call", active,
          "Each rank has only its input. Press Play or the arrow keys to follow the data.");
  reveal(chosen?.parts[0] ?? byId("m" + Math.max(now, 1)) ?? byId("lanes"), Boolean(chosen));
}

function pause() {
  clearInterval(timer);
  timer = 0;
  byId("play").textContent = "Play";
}

function jump(moment, chosen) {
  pause();
  goTo(moment, chosen);
  history.replaceState(null, "", "#" + now);
}

function togglePlay() {
  if (timer)
    return jump(now);
  goTo(now < plan.moments ? now + 1 : 0);
  byId("play").textContent = "Pause";
  timer = setInterval(() => now < plan.moments ? goTo(now + 1) : jump(now), PLAY_MILLISECONDS);
}

function chooseStep(step) {
  jump(step.moment, step);
}

function chooseCell(slice) {
  const isIt = other => other && keyOf(other) === keyOf(slice);
  jump(now);
  cells.get(keyOf(slice)).box.classList.add("chosen");
  narrate(`Every use of ${nameSlice(slice)}`, schedule.filter(step => isIt(step.to) || step.from.some(isIt)),
          "No step that runs reads or writes it.");
}

/* A small plan is drawn larger, as far as it fits. */
function enlarge() {
  const lanes = byId("lanes"), {width, height} = lanes.viewBox.baseVal;
  const zoom = Math.max(1, Math.min(MOST_ZOOM, (byId("scroller").clientWidth - 2) / width, 0.48 * innerHeight / height));
  lanes.setAttribute("width", width * zoom);
  lanes.setAttribute("height", height * zoom);
}

function connectControls() {
  const moves = {first: () => 0, back: () => now - 1, forward: () => now + 1, last: () => plan.moments};
  const keys = {Home: "first", ArrowLeft: "back", ArrowRight: "forward", End: "last", " ": "play"};
  for (const [id, move] of Object.entries(moves))
    byId(id).onclick = () => jump(move());
  byId("play").onclick = togglePlay;
  byId("slider").max = plan.moments;
  byId("slider").oninput = event => jump(Number(event.target.value));
  byId("signals").onchange = event => document.body.classList.toggle("quiet", !event.target.checked);
  byId("fit").onchange = event => document.body.classList.toggle("fit", event.target.checked);
  byId("scroller").onscroll = event => byId("labels").setAttribute("transform", `translate(${event.target.scrollLeft})`);
  byId("lanes").onclick = event => {
    const id = event.target.closest(".step, .moment")?.id;
    if (id?.startsWith("s"))
      chooseStep(steps[id.slice(1)]);
    else if (id)
      jump(Number(id.slice(1)));
  };
  document.onkeydown = event => {
    const taken = event.altKey || event.ctrlKey || event.metaKey || (event.key === " " && event.target !== document.body);
    if (keys[event.key] && !taken) {
      event.preventDefault();
      byId(keys[event.key]).click();
    }
  };
  onhashchange = () => jump(parseInt(location.hash.slice(1)) || 0);
}

const culprits = steps.filter(step => step.faulty);
byId("facts").textContent = [counted(steps.length, "step"),
                             counted(document.querySelectorAll("#lanes .data").length, "transfer") + " drawn",
                             counted(steps.filter(step => step.kind === SIGNAL).length, "signal")].join(" · ");
for (const step of culprits)
  make("button", byId("culprits"), nameStep(step)).onclick = () => chooseStep(step);
buildMemory();
enlarge();
connectControls();
if (culprits.length && !location.hash)
  goTo(culprits[0].moment, culprits[0]);
else
  goTo(parseInt(location.hash.slice(1)) || 0);
