// Keeps a page current by asking for it again, at each new block and otherwise once a second. The
// node renders and escapes it. No request is left waiting at the node, because a browser gives all
// of its windows six connections to share.
import { morph } from "./morph.js";
import { localizeTimes } from "./times.js";

const ANSWER_MS = 4000;
const POLL_MS = 250;
const REFRESH_MS = 1000;
const STILL_AFTER_TAB_MS = 2000;

const page = document.getElementById("page");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let tabbedAt = -Infinity;
let drawnAt = performance.now();

// Shows one of a group's notices, or none.
function tell(group, name) {
  for (const notice of document.getElementById(group).children) {
    notice.hidden = notice.dataset.notice !== name;
  }
}

// Shows a notice of a rewrite, unless a graver one still stands. The page has the gravest first.
function tellOfRewrite(name) {
  const notices = [...document.getElementById("rewrites").children];
  tell("rewrites", notices.find((each) => !each.hidden || each.dataset.notice === name).dataset.notice);
}

// Keeps the bounds of a list's rows in the browser's history, for Back to restore.
function rememberWindow() {
  const shown = document.getElementById("rows")?.dataset.window;
  if (shown && shown !== history.state?.window) history.replaceState({ window: shown }, "");
}

// After Back, the node has drawn the newest rows, and pushed some that were read on to the next page.
// So the page asks for the rows that it had, and offers no other page until they have come.
async function restoreWindow() {
  const rows = document.getElementById("rows");
  const isReturn = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (!(isReturn && rows && history.state?.window) || history.state.window === rows.dataset.window) return;
  rows.dataset.window = history.state.window;
  drawnAt = -Infinity;
  document.body.classList.add("restoring");
  await refresh();
  document.body.classList.remove("restoring");
}

// Asks for the page's own path, the only one to which the browser is sure to send its token unasked.
// It starts from the origin, since fetch refuses a URL that carries a password. It bypasses the
// cache, which would make all windows at one URL take turns.
function ask() {
  const headers = {
    "lull-seen": page.dataset.seen,
    "lull-window": document.getElementById("rows")?.dataset.window ?? "",
  };
  if (performance.now() - drawnAt < REFRESH_MS) headers["lull-if-new-block"] = "1";
  const signal = AbortSignal.timeout(ANSWER_MS);
  return fetch(location.origin + location.pathname + location.search, { headers, signal, cache: "no-store" });
}

function draw(fresh) {
  drawnAt = performance.now();
  localizeTimes(fresh);
  const focused = document.activeElement;
  const list = focused.closest("ol");
  const place = list ? [...list.querySelectorAll("a")].indexOf(focused) : 0;
  // A list holds still while Tab is going through it, or Tab might never reach its end.
  const isTabbing = performance.now() - tabbedAt < STILL_AFTER_TAB_MS;
  morph(page, fresh, (element) => isTabbing && element === list);
  if (!focused.isConnected && list?.isConnected) {
    const links = list.querySelectorAll("a");
    links[Math.min(place, links.length - 1)]?.focus({ preventScroll: true });
  }
}

// Returns the name of what is wrong, if anything is.
async function refresh() {
  let response, html;
  try {
    response = await ask();
    html = await response.text();
  } catch {
    return "silent";
  }
  if (response.ok && !html) return; // There is no new block.
  const answer = new DOMParser().parseFromString(html, "text/html");
  const fresh = answer.getElementById("page");
  if (!fresh) return { 401: "token", 403: "forbidden", 503: "busy" }[response.status] ?? "silent";
  const hasGone = "missing" in fresh.dataset && !("missing" in page.dataset);
  const hasReturned = "missing" in page.dataset && !("missing" in fresh.dataset);
  if (fresh.dataset.rewrite) tellOfRewrite(fresh.dataset.rewrite);
  if (hasGone || hasReturned) tell("losses", hasGone ? "gone" : null);
  document.title = answer.title;
  draw(fresh);
  rememberWindow();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Tab") tabbedAt = performance.now();
});
// A link to the URL that is already open would only scroll, though "Newest" must show new rows.
document.addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  const isSameUrl = target.closest(".pager a")?.href.split("#")[0] === location.href.split("#")[0];
  if (isSameUrl && !(ctrlKey || metaKey || shiftKey)) {
    history.scrollRestoration = "manual";
    setTimeout(() => location.reload());
  }
});
for (const button of document.querySelectorAll("#notices button")) {
  button.addEventListener("click", () => (button.parentElement.hidden = true));
}

// A click on a link to "#rows" makes an entry in the history without loading the page.
addEventListener("hashchange", rememberWindow);

localizeTimes(page);
await restoreWindow();
rememberWindow();
for (let trouble; ; ) {
  await pause(trouble ? REFRESH_MS : POLL_MS);
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  trouble = await refresh();
  tell("troubles", trouble);
  document.body.classList.toggle("stale", Boolean(trouble));
}
