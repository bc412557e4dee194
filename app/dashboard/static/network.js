// A network as a whole, and the line that leads back to it from one of its groups.

/** `open(group, choices)` shows a group's page. Without a connection, nothing is known of the present. */
function drawNetwork(network, theme, connected, open) {
  const clock = new Clock(network.step, network.timezone);
  const states = [...new Set([...network.states, ...Object.keys(network.counts).sort()])];
  const colours = coloursOf(states, network.places, theme);
  const colourOf = (state) => colours[states.indexOf(state)] ?? null;
  const figures = [counted(network.sensors, "sensor"), counted(network.groups.length, "group")];
  const asOf = network.asOf ? `as of ${network.asOf} (${network.timezone})` : [];
  say(d3.select("#summary"), figures.concat(counted(network.rules, "rule"), asOf).join(" · "));
  drawList(d3.select("#totals"), states, String, (item, state) => {
    item.select(".swatch").style("background", colourOf(state));
    say(item.select("span"), `${count(network.counts[state] ?? 0)} ${state}`);
  });
  drawStretches(network.groups, states, colourOf, connected, open);
  drawNextAlerts(network, clock, colourOf, connected, open);
  drawBestRules(network, open);
}

function drawStretches(groups, states, colourOf, connected, open) {
  const fill = (button, each) => {
    const shares = d3.reverse(states).map((state) => [state, each.counts[state] ?? 0]);
    const words = shares.flatMap(([state, sensors]) => (sensors ? `${count(sensors)} ${state}` : [])).join(", ");
    const news = each.ok ? (each.alerts ? counted(each.alerts, "alert") : "") : each.state;
    button.attr("title", each.alarm ?? words).on("click", () => open(each.name));
    say(button.select("b"), each.name);
    say(button.select(".state"), connected ? news : "Unknown").classed("ok", connected && each.ok);
    say(button.select(".quiet"), each.stretch);
    say(button.select(".unseen"), words);
    button
      .select(".bar")
      .selectAll("i")
      .data(shares)
      .join("i")
      .style("background", ([state]) => colourOf(state))
      .style("width", ([, sensors]) => `${(100 * sensors) / each.sensors}%`);
  };
  const ailingFirst = d3.sort(groups, (each) => each.ok);
  drawList(d3.select("#stretches"), ailingFirst, ({ name }) => name, fill);
}

function drawNextAlerts(network, clock, colourOf, connected, open) {
  const [list, alerts] = [d3.select("#next-alerts"), connected ? network.nextAlerts : []];
  const fill = (item, { group, sensor, state, probability, expected, isDue }) => {
    item.select(".swatch").style("background", colourOf(state));
    say(item.select("button"), `${sensor} ${state}`).on("click", () => open(group, { sensor }));
    say(item.select(".chance"), percent(probability));
    say(item.select(".quiet"), `${isDue ? "Now due" : `Expected ${clock.brief(expected)}`}, in ${group}`);
  };
  drawList(list, alerts, ({ id }) => id, fill);
  const isLive = connected && network.groups.some((each) => each.ok);
  sayEmpty(list, !alerts.length && (isLive ? "No alert is open." : "Not known, since the data is not live."));
  const isCut = connected && network.alerts > alerts.length;
  say(d3.select("#alert-count"), isCut ? `The nearest ${alerts.length} of ${count(network.alerts)}` : "");
}

function drawBestRules({ bestRules, rules }, open) {
  const fill = (row, rule) => {
    const texts = [rule.sentence, supportOf(rule), figure(rule, "baseline", percent), rule.group];
    row.on("click", () => open(rule.group, { rule: rule.id }));
    row.selectAll("button, td + td").each((_, index, cells) => say(d3.select(cells[index]), texts[index]));
  };
  drawList(d3.select("#best-rules tbody"), bestRules, ({ id }) => id, fill);
  showIf("#best-rules", bestRules.length);
  const tally = `The best ${count(bestRules.length)} of ${counted(rules, "rule")}. A group's page has all its own.`;
  say(d3.select("#best-count"), bestRules.length ? tally : "No rules yet.");
}

function drawMatches(matches, text, open) {
  const list = d3.select("#matches");
  const fill = (item, { sensor, group }) => say(item.select("button"), sensor).on("click", () => open(group, { sensor }));
  drawList(list, matches, ({ sensor }) => sensor, fill);
  sayEmpty(list, text && !matches.length && "No sensor has that in its name.");
}

function drawPlace(place, clock, open) {
  const line = showIf("#place", place);
  if (!place) return;
  const { number, of, stretch, borrowed, ticksHeld } = place;
  const sentences = [
    `Group ${count(number)} of ${count(of)}: ${stretch}.`,
    borrowed && `It also shows ${counted(borrowed, "neighbour")} that other groups forecast.`,
    ticksHeld && clock && `The page holds the last ${clock.length(ticksHeld)}; rules count the whole window.`,
  ];
  say(line.select("span"), sentences.filter(Boolean).join(" "));
  say(line.select(".network"), `All of ${place.network}`);
  for (const way of ["network", "before", "after"]) {
    showIf(`#place .${way}`, place[way]).on("click", () => open(place[way]));
  }
}
