// Shows what waits, as text alone. A request never moves, so a click cannot land on another.

const status = document.querySelector("#waiting");
const [cards, standing] = [new Map(), new Map()];
const OUTCOMES = { approve: "Approved.", always: "Approved, and later calls too.", deny: "Denied." };

const item = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

function secret() {
  if (location.hash) {
    sessionStorage.setItem("secret", location.hash.slice(1));
    history.replaceState(null, "", location.pathname);
  }
  return sessionStorage.getItem("secret") ?? "";
}

async function ask(path, method) {
  const response = await fetch(path, { method, headers: { Authorization: `Bearer ${secret()}` } });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function end(card, words) {
  // A disabled button would drop the focus, and send the keyboard back to the top.
  if (card.contains(document.activeElement)) card.focus();
  card.classList.add("over");
  card.querySelector("[role=alert]").textContent = words;
  for (const button of card.querySelectorAll("button")) button.disabled = true;
}

function show(request) {
  const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
  card.querySelector("h2").textContent = request.title;
  card.ariaLabel = request.title;
  for (const [label, value] of request.facts) card.querySelector(".facts").append(item("dt", label), item("dd", value));
  for (const [name, lines] of request.arguments)
    card.querySelector(".details").append(item("dt", name), item("dd", lines.join("\n")));
  for (const line of request.diff)
    card.querySelector(".diff").append(item({ "-": "del", "+": "ins" }[line[0]] ?? "span", line));
  if (!request.allows_always) card.querySelector("[value=always]").remove();
  for (const button of card.querySelectorAll("button")) {
    button.addEventListener("click", async () => {
      try {
        await ask(`requests/${request.id}/${button.value}`, "POST");
        end(card, OUTCOMES[button.value]);
      } catch (error) {
        card.querySelector("[role=alert]").textContent = error.message;
      }
    });
  }
  document.querySelector("#requests").append(card);
  return card;
}

function showStanding({ id, title }) {
  const [entry, button] = [item("li", title), item("button", "Revoke")];
  button.ariaLabel = `Revoke: ${title}`;
  button.addEventListener("click", async () => {
    entry.parentElement.focus();
    await ask(`requests/${id}/revoke`, "POST").catch((error) => entry.append(error.message));
  });
  entry.append(button);
  document.querySelector("#standing").append(entry);
  return entry;
}

async function refreshStanding() {
  const all = await ask("standing", "GET");
  for (const approval of all) if (!standing.has(approval.id)) standing.set(approval.id, showStanding(approval));
  for (const [id, entry] of standing) if (!all.some((approval) => approval.id === id)) entry.remove();
}

async function showActivity() {
  const query = new URLSearchParams();
  for (const { name, type, value } of document.querySelectorAll("form [name]"))
    if (value) query.set(name, type === "datetime-local" ? new Date(value).toISOString() : value);
  const caption = document.querySelector("caption");
  try {
    const rows = (await ask(`activity?${query}`, "GET")).map((cells) => {
      const row = document.createElement("tr");
      row.append(...cells.map((cell) => item("td", cell)));
      return row;
    });
    document.querySelector("tbody").replaceChildren(...rows);
    caption.textContent = `Events shown, newest first: ${rows.length}`;
  } catch (error) {
    caption.textContent = error.message;
  }
}

async function refresh() {
  try {
    const waiting = await ask("requests", "GET");
    for (const request of waiting) if (!cards.has(request.id)) cards.set(request.id, show(request));
    for (const [id, card] of cards) {
      const isOver = !waiting.some((request) => request.id === id);
      if (isOver && !card.classList.contains("over")) end(card, "It no longer waits.");
    }
    status.textContent = waiting.length ? `Waiting: ${waiting.length}` : "Nothing waits.";
    await refreshStanding();
  } catch (error) {
    status.textContent = error.message;
  }
  setTimeout(refresh, 1000);
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  showActivity();
});
refresh();
showActivity();
