// Shows the page that the address names, and keeps it up to date.
//
// A page has `load(name, settings)`, which asks the API, and `show(data, settings, me)`, which gives elements. Its
// `settings` follow the controls of the same name. Its `actions` are run by the buttons that name them.

import { Refusal, get, hasToken, signIn, signOut } from "./api.js";
import { el, patch } from "./dom.js";
import { card, faint } from "./parts.js";
import fabric from "./pages/fabric.js";
import job from "./pages/job.js";
import node from "./pages/node.js";
import nodes from "./pages/nodes.js";
import queue from "./pages/queue.js";
import usage from "./pages/usage.js";

const PAGES = new Map(Object.entries({ nodes, node, queue, job, fabric, usage }));
const TABS = { nodes: "Nodes", queue: "Queue", fabric: "Fabric", usage: "Usage" };
const INTERVAL_MS = 1000;
const TYPING_PAUSE_MS = 150;
/** A page that is dear to make, as on a large cluster, waits this many times as long as it took. */
const REST = 10;

const [header, notice, main] = ["header", "#notice", "main"].map((selector) => document.querySelector(selector));
let me = null;
let shown = null;
let timer = null;
/** Counts the requests, so that a late answer cannot replace a newer one. */
let turn = 0;

function address() {
  const [kind, name = ""] = location.hash.slice(1).split("/");
  return { kind, page: PAGES.get(kind) ?? nodes, name };
}

function drawHeader(page) {
  const tab = ([name, title]) => el("a", { href: `#${name}`, "aria-current": page.tab === name && "page" }, title);
  const tabs = Object.entries(TABS).filter(([name]) => me && (name !== "fabric" || me.administrator));
  const session = me && [el("span", { class: "faint" }, me.user), el("button", { "data-action": "signOut" }, "Sign out")];
  patch(header, el("div", null, el("img", { src: "icon.svg", alt: "" }), el("strong", null, me?.cluster ?? "Drover"), el("nav", null, tabs.map(tab)), session));
  document.title = me ? `${me.cluster} · Drover` : "Drover";
}

const draw = (content) => patch(main, el("div", null, content));

function redraw() {
  if (shown) draw(shown.page.show(shown.data, shown.page.settings, me));
}

function askToSignIn(why) {
  [me, shown] = [null, null];
  drawHeader(nodes);
  draw(card("Sign in", el("p", null, "Run ", el("code", null, "drover web"), " on the cluster, and open the link that it prints."), why && faint(`Sorry, ${why}.`)));
}

async function update() {
  const [{ page, name }, began, own] = [address(), performance.now(), ++turn];
  clearTimeout(timer);
  if (!hasToken()) return askToSignIn();
  try {
    me ??= await get("me");
    drawHeader(page);
    const data = await page.load(name, page.settings);
    if (own !== turn) return;
    shown = { page, name, data };
    redraw();
    notice.replaceChildren();
  } catch (error) {
    if (own !== turn) return;
    if (error.status === 401) return askToSignIn(error.message);
    if (error.status < 429) {
      shown = null;
      draw(card(null, error.message));
    } else {
      notice.textContent = `Not up to date: ${error.message}. Trying again.`;
      if (!(error instanceof Refusal)) console.error(error);
    }
  }
  const rest = Math.min(REST * (performance.now() - began), 60_000);
  timer = setTimeout(() => document.hidden || update(), Math.max(page.interval ?? INTERVAL_MS, rest));
}

async function navigate() {
  const { kind, name } = address();
  shown = null;
  main.replaceChildren();
  if (kind === "sign-in") {
    history.replaceState(null, "", "#nodes");
    try {
      await signIn(name);
      me = null;
    } catch (error) {
      if (!hasToken()) return askToSignIn(error.message);
    }
  }
  update();
}

function change({ name, value }) {
  const { page } = address();
  page.settings[name] = value;
  redraw();
  if (page.reloads?.includes(name)) {
    clearTimeout(timer);
    turn += 1;
    timer = setTimeout(update, TYPING_PAUSE_MS);
  }
}

async function act(action) {
  try {
    await (action === "signOut" ? signOut() : shown.page.actions[action](shown.name, shown.page.settings, redraw));
  } catch (error) {
    alert(error.message);
  }
  update();
}

document.addEventListener("input", (event) => change(event.target));
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.action) act(button.dataset.action);
  else if (button) change(button);
});
document.addEventListener("visibilitychange", () => document.hidden || update());
window.addEventListener("hashchange", navigate);
navigate();
