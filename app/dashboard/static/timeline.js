// Flow rules along a timeline: a row a rule, and a bar for each interval that lists it.

const FLOW_ROWS = 60;

function drawTimeline({ rules, timezone }) {
  const words = d3.select("#flow-search").property("value").toLowerCase().split(/\s+/);
  const name = (rule) => `${rule.antecedent.join(", ")} → ${rule.consequent.join(", ")}`;
  const dated = typeof rules[0]?.interval[0] === "string";
  const ends = (rule) => rule.interval.map(dated ? Date.parse : Number);
  const matching = d3.groups(rules, name).filter(([text]) => words.every((word) => text.toLowerCase().includes(word)));
  const rows = d3.sort(matching, ([, held]) => -d3.sum(held, (rule) => rule.count)).slice(0, FLOW_ROWS);
  const root = d3.select("#timeline").text("");
  const none = rules.length ? "No rule matches." : "No flow rules yet. They appear when an interval closes.";
  sayEmpty(root, !rows.length && none, "p");
  const tally = `${count(rows.length)} of ${counted(matching.length, "rule")}, those with the most flows first.`;
  d3.select("#flow-count").text(rows.length ? tally : "");
  if (!rows.length) return;

  const clock = new Clock({ size: 1, unit: "ms" }, timezone);
  const when = dated ? (ms) => d3.utcFormat("%-d %b %Y, %H:%M:%S")(clock.wall(ms)) : String;
  const [first, last] = d3.extent(rules.flatMap(ends));
  const heading = root.append("div").attr("class", "row");
  const caption = heading.append("span").attr("class", "quiet");
  caption.text(dated ? `From ${when(first)} (${timezone})` : "");
  const svg = heading.append("svg");
  const width = svg.node().clientWidth;
  const x = d3.scaleLinear([first, last], [20, width - 20]);
  const axis = d3.axisTop(x).ticks(width / 110);
  if (dated) {
    const times = clock.axis(first, last, width / 110);
    axis.tickValues(times.keys()).tickFormat((ms) => times.get(ms));
  }
  svg.append("g").attr("transform", "translate(0,20)").call(axis);

  const lines = root.selectAll(".rule").data(rows).join("div").attr("class", "row rule");
  lines.append("span").text(([text]) => text);
  const bars = lines
    .append("svg")
    .selectAll("rect")
    .data(([, held]) => held)
    .join("rect");
  bars
    .attr("x", (rule) => x(ends(rule)[0]))
    .attr("y", 2)
    .attr("height", 16)
    .attr("rx", 2);
  bars.attr("width", (rule) => Math.max(x(ends(rule)[1]) - x(ends(rule)[0]), 3));
  bars.attr("fill-opacity", (rule) => 0.2 + 0.8 * rule.confidence ** 3).on("pointerleave", hideTip);
  bars.on("pointermove", (event, rule) => {
    const figures = `${counted(rule.count, "flow")}, support ${percent(rule.support)}, confidence ${percent(rule.confidence)}`;
    showTip(event, [name(rule), ends(rule).map(when).join(" to "), figures]);
  });
}
