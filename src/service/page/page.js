// Whatever comes from the daemon may hold a user's markup, so it only ever goes into textContent.

const REFRESH_MS = 2000;
const PATIENCE_MS = 5000;
const BEHIND_AFTER_SECONDS = 10;
const FEWEST_POINTS = 15;
const BEHIND_AFTER_RECORDS = 10000;
const [WIDTH, HEIGHT] = [300, 40];

const whole = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const isInbox = (box) => "handled" in box;
const rate = (events) => `${compact(events)}/s`;

function scaled(value, base, units) {
  const [unit, size] = units.findLast(([, size]) => value >= size) ?? [base, 1];
  return `${+(value / size).toFixed(1)} ${unit}`;
}

const duration = (seconds) => scaled(seconds, "s", [["ms", 0.001], ["s", 1], ["min", 60], ["h", 3600], ["d", 86400]]);
const bytes = (count) => scaled(count, "B", [["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30]]);
const since = (time) => duration(Math.max(0, Math.round((Date.now() - Date.parse(time)) / 1000)));
const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

function say(element, text) {
  element.textContent = text;
  element.hidden = !text;
}

// The runs of known values, as points. The latest is at the right edge.
function runsOf(values, peak) {
  const step = WIDTH / (Math.max(values.length, FEWEST_POINTS) - 1);
  const runs = [[]];
  values.forEach((value, index) => {
    if (value === null) runs.push([]);
    else runs.at(-1).push([WIDTH - (values.length - 1 - index) * step, HEIGHT * (1 - value / Math.max(peak, 1))]);
  });
  return runs.filter((run) => run.length > 0);
}

function plot(label, current, { before = [], step }, format, prefix = "") {
  const figure = copyOf("plot");
  const values = [...before.slice(0, -1), current ?? null];
  const peak = Math.max(0, ...values);
  const runs = runsOf(values, peak);
  const line = (run) => `M${run.join("L")}`;
  const area = (run) => `${line(run)}V${HEIGHT}H${run[0][0]}Z`;
  figure.querySelector(".label").textContent = `${label}, last ${duration(values.length * step)}`;
  figure.querySelector(".peak").textContent = peak ? `peak ${format(peak)}` : "";
  figure.querySelector("strong").textContent = current == null ? "–" : prefix + format(current);
  figure.querySelector(".line").setAttribute("d", runs.map(line).join(""));
  figure.querySelector(".area").setAttribute("d", runs.map(area).join(""));
  return figure;
}

function plotsOf(outbox, history) {
  const series = history.outboxes.find(({ name }) => name === outbox.name) ?? {};
  const past = (name) => ({ before: series[name], step: history.step_seconds });
  const sent = plot("Rate", series.rate?.at(-1), past("rate"), rate);
  if (isInbox(outbox)) return [sent, plot("Lag in records", outbox.lag, past("backlog"), compact)];
  return [
    sent,
    plot("Lag", outbox.oldest_pending_age_seconds, past("lag"), duration),
    outbox.wal_retained_bytes === null
      ? plot("Backlog", outbox.backlog, past("backlog"), compact, outbox.backlog_estimated ? "≈ " : "")
      : plot("Log retained", outbox.wal_retained_bytes, past("wal"), bytes),
  ];
}

function fill(part, rows) {
  part.hidden = rows.length === 0;
  for (const cells of rows) {
    const row = part.querySelector("tbody").insertRow();
    for (const text of cells) row.insertCell().textContent = text;
  }
}

function totalsOf(box) {
  const dead = `${whole(box.dead_letters)} dead-lettered`;
  if (isInbox(box))
    return ["inbox", `${whole(box.handled)} handled`, `${whole(box.repeated)} repeated`, dead];
  const lanes = box.lanes > 1 ? [`${box.lanes_owned} of ${box.lanes} lanes`] : [];
  return [`${whole(box.published)} sent`, dead, ...lanes, ...(box.tenants ? [`${whole(box.tenants.count)} tenants`] : [])];
}

function showTenants(part, { in_trouble, behind, worst }) {
  part.querySelector("h3").textContent = `${whole(in_trouble)} in trouble · ${whole(behind)} behind`;
  const backlog = (tenant) => (tenant.backlog === null ? "–" : whole(tenant.backlog));
  fill(part, worst.map((tenant) => [tenant.name, tenant.state, backlog(tenant), tenant.held_count, tenant.error]));
}

// What keeps an outbox that is relaying from being well.
function worriesOf(box) {
  const lag = box.oldest_pending_age_seconds;
  return [
    box.held_count > 0 && `${whole(box.held_count)} held`,
    lag >= BEHIND_AFTER_SECONDS && `${duration(Math.round(lag))} behind`,
    isInbox(box) && box.lag >= BEHIND_AFTER_RECORDS && `${compact(box.lag)} behind`,
  ].filter(Boolean);
}

function card(outbox, history) {
  const section = copyOf("outbox");
  const find = (selector) => section.querySelector(selector);
  const state = outbox.stuck ? "stuck" : outbox.state;
  const shown = outbox.held.length < outbox.held_count ? `, of which the first ${outbox.held.length}` : "";

  find("h2").textContent = outbox.name;
  const worries = ["relaying", "paused"].includes(state) ? worriesOf(outbox) : [];
  find(".state").textContent = [state, ...worries].join(" · ");
  find(".state").dataset.state = state === "relaying" && worries.length > 0 ? "impaired" : state;
  find(".totals").textContent = totalsOf(outbox).join(" · ");
  say(find(".trouble"), [outbox.error, outbox.hint && `Hint: ${outbox.hint}`].filter(Boolean).join("\n"));
  find(".plots").append(...plotsOf(outbox, history));
  if (outbox.tenants) showTenants(find(".tenants"), outbox.tenants);
  find(".held h3").textContent = `${whole(outbox.held_count)} held${shown}`;
  fill(find(".held"), outbox.held.map((held) => [held.row, held.topic, held.key, held.attempts, held.reason]));
  const others = outbox.recent_errors.filter(({ message }) => message !== outbox.error);
  fill(find(".errors"), others.map(({ time, kind, message }) => [`${since(time)} ago`, kind, message]));
  return section;
}

function schemaCard(schema) {
  const section = copyOf("schema");
  const find = (selector) => section.querySelector(selector);
  const holds = `${whole(schema.holds_outstanding)} held in escrow · ${whole(schema.holds_overdue)} overdue`;
  const columns = ["running", "stuck", "failing_undos", "completed", "compensated", "step_retries"];
  find("h2").textContent = `Database ${schema.database}`;
  say(find(".totals"), !schema.error && holds);
  say(find(".trouble"), schema.error && `The timers do not run: ${schema.error}`);
  fill(find(".sagas"), schema.sagas.map((saga) => [saga.saga, ...columns.map((name) => whole(saga[name]))]));
  return section;
}

function show(status, history) {
  document.title = `${status.ready ? "" : "⚠ "}outboxd on ${status.host}`;
  say(document.getElementById("daemon"), `${status.version} on ${status.host}, up ${since(status.started)}`);
  // Drawing anew would take away the text that someone is about to copy.
  if (!getSelection().isCollapsed) return;
  const boxes = [...status.outboxes, ...status.inboxes].map((box) => card(box, history));
  document.querySelector("main").replaceChildren(...boxes, ...status.schemas.map(schemaCard));
}

async function load(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(`status ${reply.status}`);
  return reply.json();
}

async function refresh() {
  const alert = document.getElementById("alert");
  const main = document.querySelector("main");
  try {
    const [status, history] = await Promise.all([load("status"), load("history")]);
    show(status, history);
    say(alert, status.reload_error && `The last reload was refused: ${status.reload_error}`);
    main.classList.remove("stale");
  } catch (error) {
    say(alert, `outboxd does not answer (${error.message}). This is what it said last.`);
    main.classList.add("stale");
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
