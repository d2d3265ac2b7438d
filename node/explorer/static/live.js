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
  if (fresh.dataset.rewrite) tell("rewrites", fresh.dataset.rewrite);
  if (hasGone || hasReturned) tell("losses", hasGone ? "gone" : null);
  document.title = answer.title;
  draw(fresh);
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

localizeTimes(page);
for (let trouble; ; ) {
  await pause(trouble ? REFRESH_MS : POLL_MS);
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  trouble = await refresh();
  tell("troubles", trouble);
  document.body.classList.toggle("stale", Boolean(trouble));
}
