// Feeds the views: from the server once a second, or once from the data that a report carries.

const POLL_MS = 1000;
const ADDRESS_DELAY_MS = 200;
const report = JSON.parse(d3.select("#report").text());
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const diagram = new Diagram(() => rememberSoon());
const table = new RuleTable();

/** What the user has chosen. The address holds it, together with what the diagram has in sight. */
let view = readAddress();
/** What the server last said of all sections. */
let overview = { sections: [], glance: [], connected: false };
let group = new Group();
let [flows, network] = [null, null];
/** The rule on the diagram, with its occasions, and the tick of the one that was last visited. */
let [marked, occasion] = [null, null];
let printing = false;
let addressTimer;

/** The server says which section a name stands for. Until it has answered for this one, it is taken as it is. */
const sectionOf = ({ section }) =>
  overview.sections.includes(section) || (section && section !== overview.asked)
    ? section
    : (overview.sections[0] ?? section);
const isCurrent = () => d3.select("#connection").classed("live");
const themeOf = () => (Object.hasOwn(RAMPS, view.theme) ? view.theme : systemIsDark.matches ? "dark" : "light");

// Drawing

function draw() {
  const theme = printing ? "light" : themeOf();
  d3.select("html")
    .classed("dark", theme === "dark")
    .style("--magnification", printing ? 1 : magnification());
  d3.select("#theme").attr("aria-pressed", theme === "dark");
  document.title = [sectionOf(view), "lagrules"].filter(Boolean).join(" · ");
  keepingFocus(() => {
    showIf("#flows", flows);
    showIf("#network", network);
    showIf("#group", group.sensors);
    showIf("#sensor", group.sensors);
    say(showIf("#waiting", !flows && !network && !group.sensors).select("p"), `Waiting for ${sectionOf(view) || "data"}.`);
    drawSections();
    if (group.sensors) return drawGroup(theme);
    if (network) return drawNetwork(network, theme, overview.connected, openSection);
    d3.select("#summary").text("");
    if (flows) drawTimeline(flows);
  });
}

function drawSections() {
  const [select, section] = [showIf("#section", overview.sections.length), sectionOf(view)];
  drawOptions(select, overview.sections);
  if (select.property("value") !== section) select.property("value", section);
  const place = overview.asked === section ? overview.place : null;
  drawGlance(overview.glance, place?.network ?? section, overview.connected, openSection);
  drawPlace(place, group.clock, openSection);
}

function drawGroup(theme) {
  const scene = {
    ...{ group, marked, occasion, printing, current: isCurrent() },
    ...{ scope: new Scope(group, view.sensor), colours: coloursOf(group.states, group.places, theme) },
    ...{ pick, choose, visit, redraw: draw },
  };
  drawSummary(scene);
  for (const drawView of [drawAlerts, drawOutlook, drawPastAlerts]) drawView(scene);
  diagram.draw(scene);
  table.draw(scene);
  for (const drawView of [drawPicked, drawLeads, drawSurvey, drawActivity]) drawView(scene);
}

/** Find the chosen rule's occasions. Until one is chosen, follow the rule behind the nearest alert or forecast. */
async function mark() {
  const [mine, asked] = [group, view];
  const scope = new Scope(group, view.sensor);
  const expected = group.live ? [...group.openAlerts, ...outlookOf(group, scope)].flatMap((each) => each.rules) : [];
  const inScope = new Set(scope.rules.map(({ id }) => id));
  const suggested = group.selected ? [...expected, ...inScope].filter((id) => inScope.has(id)) : [];
  const rule = group.ruleAmong([view.rule, ...suggested]);
  const fetched = () => ask("api/outcomes", { section: mine.name, rule: rule.id }).catch(() => null);
  const outcomes = rule && (report ? report.outcomes[rule.id] : await fetched());
  const found = outcomes && (await withOccasions(rule, outcomes));
  if (mine !== group || asked !== view) return;
  if (found || rule?.id !== marked?.rule.id) marked = found;
}

// What the user does

function remember(step) {
  clearTimeout(addressTimer);
  const { section, rule, sensor, theme } = { ...view, section: sectionOf(view) };
  const time = group.clock && diagram.middle !== null && group.clock.stamp(Math.round(diagram.middle));
  const span = diagram.span === Infinity ? "all" : diagram.span !== SPANS[0] && Math.round(diagram.span);
  writeAddress({ section, rule, sensor, time: time || (report && "last"), span, theme }, step);
}

function rememberSoon() {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(remember, ADDRESS_DELAY_MS);
}

/** Change the view in a way that Back undoes. */
async function change(choices) {
  view = { ...view, ...choices };
  occasion = null;
  await mark();
  draw();
  if (choices.rule || report) revealRule();
  remember(true);
  scrollToDiagram();
}

const pick = (rule) => change({ rule });
const choose = (sensor) => change({ sensor, rule: "" });

function visit(tick) {
  occasion = tick;
  diagram.jump(tick);
  draw();
  remember(true);
  scrollToDiagram();
}

function scrollToDiagram() {
  d3.select("#diagram-card").node().scrollIntoView({ block: "nearest" });
}

/** Move to the last time that the marked rule held, unless it did so in sight or is now awaited. */
function revealRule() {
  if (!marked || !group.ticks.length) return;
  const held = marked.occasions.filter(({ outcome }) => outcome === "held");
  const awaited = group.live ? marked.occasions.filter(({ due }) => due > group.now) : [];
  if (!held.length || [...held, ...awaited].some(({ tick }) => diagram.inSight(tick))) return;
  occasion = held.at(-1).tick;
  diagram.jump(occasion);
  draw();
}

function openSection(section, choices = {}) {
  writeAddress({ section, ...choices, theme: view.theme }, true);
  followAddress();
}

/** Another section's data goes at once, so that it never stands under the new name. */
async function followAddress() {
  clearTimeout(addressTimer);
  const before = sectionOf(view);
  view = { theme: view.theme, ...readAddress() };
  occasion = null;
  if (report || sectionOf(view) === before) return group.sensors && showAddressed();
  [group, flows, network, marked] = [new Group(), null, null, null];
  draw();
  refreshNext();
}

/** Without a time in the address, a live page shows the present, and a report a time at which its rule held. */
async function showAddressed() {
  const [tick, span] = [group.clock.tickAt(view.time), view.span === "all" ? Infinity : Number(view.span)];
  diagram.middle = Number.isFinite(tick) ? tick : null;
  diagram.span = span >= SHORTEST_SPAN ? span : SPANS[0];
  await mark();
  draw();
  if (report && !view.time) revealRule();
  clearTimeout(addressTimer);
}

// Talking to the server

async function ask(path, parameters) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.json();
}

async function refresh() {
  const [mine, wasCurrent] = [group, isCurrent()];
  const known = { seen: (flows ?? network ?? group).version ?? "", after: group.last ?? "" };
  const asked = view.section;
  const answer = await ask("api/view", { section: asked, ...known });
  showLiveness(answer);
  if (mine !== group) return;
  overview = { sections: answer.sections, glance: answer.glance ?? [], place: answer.place, asked, connected: true };
  showIf("#note", answer.note).text(answer.note);
  if (answer.flows) flows = answer.flows;
  if (answer.network) network = answer.network;
  if (answer.group) {
    const isFirst = !mine.sensors;
    await mine.update(answer.group);
    if (mine !== group) return;
    if (isFirst) return showAddressed();
    await mark();
  }
  if (answer.group || answer.flows || answer.network || isCurrent() !== wasCurrent) draw();
  else drawSections();
}

async function findSensors({ target }) {
  const text = target.value;
  const matches = await ask("api/sensors", { section: network.name, text }).catch(() => []);
  if (text === target.value) drawMatches(matches, text, openSection);
}

function disconnect(error) {
  overview.connected = false;
  group.withdraw();
  if (network) network.version = "";
  showLost(error);
  draw();
}

// One refresh at a time, since each answer holds only what the one before it lacked.
let refreshing = Promise.resolve();
const refreshNext = () => (refreshing = refreshing.then(refresh).catch(disconnect));

// Starting

function setPrinting(now) {
  printing = now;
  draw();
}

followPointer(diagram);
followKeys(diagram);
addEventListener("resize", draw);
addEventListener("hashchange", followAddress);
addEventListener("pointerdown", hideTip, { capture: true });
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
systemIsDark.addEventListener("change", draw);
d3.select("#flow-search").on("input", draw);
d3.select("#find").on("input", findSensors);
d3.select("#section").on("change", ({ target }) => openSection(target.value));
d3.select("#sensor").on("change", ({ target }) => choose(target.value));
d3.select("#theme").on("click", () => {
  view.theme = themeOf() === "dark" ? "light" : "dark";
  draw();
  remember();
});

if (report) {
  showReport();
  await group.update(report.group);
  await showAddressed();
} else {
  for (;;) {
    await refreshNext();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
