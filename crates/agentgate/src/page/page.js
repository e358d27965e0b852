// Shows what waits, as text alone. A request never moves, so a click cannot land on another.

const status = document.querySelector("[role=status]");
const cards = new Map();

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
  card.classList.add("over");
  card.querySelector("[role=alert]").textContent = words;
  for (const button of card.querySelectorAll("button")) button.disabled = true;
}

function show(request) {
  const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
  const item = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  card.querySelector("h2").textContent = request.title;
  for (const part of ["facts", "details"]) {
    for (const [label, value] of request[part])
      card.querySelector(`.${part}`).append(item("dt", label), item("dd", value));
  }
  for (const button of card.querySelectorAll("button")) {
    button.addEventListener("click", async () => {
      try {
        await ask(`requests/${request.id}/${button.value}`, "POST");
        end(card, button.value === "approve" ? "Approved." : "Denied.");
      } catch (error) {
        card.querySelector("[role=alert]").textContent = error.message;
      }
    });
  }
  document.querySelector("main").append(card);
  return card;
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
  } catch (error) {
    status.textContent = error.message;
  }
  setTimeout(refresh, 1000);
}

refresh();
