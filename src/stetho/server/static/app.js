import { drawChest } from "./chest.js";
import { download, downloadTable } from "./downloads.js";
import { offerRecording } from "./recorder.js";

const $ = (selector) => document.querySelector(selector);
const limits = $("main").dataset;
let recordings = [];
let shown = null;
let queue = Promise.resolve();

function add(file) {
  const row = $("#row").content.firstElementChild.cloneNode(true);
  const [name, state, site] = row.children;
  const recording = { file, row, site, answer: null };
  Object.assign(name, { textContent: file.name, disabled: true, onclick: () => show(recording, true) });
  state.textContent = "Waiting";
  site.ariaLabel = `Site of ${file.name}`;
  site.onchange = refresh;
  recordings.push(recording);
  $("#list").append(row);
  refresh();
  // One at a time, so that a folder of files leaves the server to others too.
  queue = queue.then(async () => {
    if (!recordings.includes(recording)) return;
    state.textContent = "Analyzing";
    try {
      recording.answer = await analyze(file);
      state.textContent = recording.answer.headline;
      name.disabled = false;
      if (recordings.includes(recording)) show(recording, false);
    } catch (error) {
      state.textContent = error.message.replace(`${file.name}: `, "");
      state.classList.add("alert");
    }
  });
}

async function analyze(file) {
  if (file.size > limits.megabytes * 1e6) throw new Error(`Larger than ${limits.megabytes} MB, this server's limit.`);
  const body = new FormData();
  body.append("file", file);
  const response = await fetch("api/report", { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer, or the file cannot be read.");
  });
  const answer = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function show(recording, asked) {
  shown = recording;
  $("iframe").srcdoc = recording?.answer.html ?? "";
  refresh();
  if (asked) $("#report").scrollIntoView({ behavior: "smooth" });
}

function refresh() {
  $("#results").hidden = !recordings.length;
  $("#report").hidden = !shown;
  $("#csv").disabled = !answered().length;
  for (const recording of recordings) recording.row.firstElementChild.ariaCurrent = recording === shown;
  drawChest(answered(), (recording) => show(recording, true));
}

const answered = () => recordings.filter((recording) => recording.answer);

$("#choose").onclick = () => $("#files").click();
$("#files").onchange = ({ target }) => {
  [...target.files].forEach(add);
  target.value = "";
};
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (drag) => {
    drag.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") [...drag.dataTransfer.files].forEach(add);
  });
}
$("#csv").onclick = () => downloadTable(answered(), "summary.csv");
$("#clear").onclick = () => {
  const unsaved = recordings.some(({ file }) => file.unsaved);
  if (unsaved && !confirm("Recordings made here are lost unless you download their audio. Go on?")) return;
  recordings = [];
  $("#list").replaceChildren();
  show(null, false);
  $("#choose").focus();
};
addEventListener("beforeunload", (leaving) => {
  if (recordings.some(({ file }) => file.unsaved)) leaving.preventDefault();
});
for (const button of document.querySelectorAll("[data-download]")) {
  button.onclick = () => download(shown, button.dataset.download);
}
offerRecording(60 * limits.minutes, limits.megabytes * 1e6, (file) => add(Object.assign(file, { unsaved: true })));
