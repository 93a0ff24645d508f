import { openLiveView } from "./live.js";

const $ = (selector) => document.querySelector(selector);
// These are made for speech, and take lung sounds for noise.
const UNTOUCHED = { noiseSuppression: false, echoCancellation: false, autoGainControl: false, voiceIsolation: false };
const CAUSES = {
  NotAllowedError: "The browser was not allowed to use the microphone. Allow it in this site's settings.",
  NotFoundError: "No microphone or stethoscope was found. Plug one in, and try again.",
  NotReadableError: "Another program is using the microphone. Close it, and try again.",
};

export function offerRecording(mostSeconds, mostBytes, done) {
  const button = $("#record");
  let stop = null;
  if (!isSecureContext || !navigator.mediaDevices) {
    say("Browsers allow recording only on localhost or over HTTPS. Open this page on the server's own machine, or start stetho serve with --certificate.");
    button.disabled = true;
    return;
  }
  navigator.mediaDevices.ondevicechange = listDevices;
  listDevices();

  function set(ending) {
    stop = ending;
    button.textContent = stop ? "Stop and analyze" : "Start recording";
    button.classList.toggle("on", Boolean(stop));
  }

  button.onclick = async () => {
    if (stop) return stop();
    say("");
    set(() => {});
    try {
      set(await record(mostSeconds, mostBytes, (file) => {
        set(null);
        done(file);
      }));
    } catch (error) {
      set(null);
      say(CAUSES[error.name] ?? `Recording failed: ${error.message}`);
    }
  };
}

async function record(mostSeconds, mostBytes, done) {
  const chosen = $("#device").value;
  const media = await navigator.mediaDevices.getUserMedia({ audio: { ...UNTOUCHED, ...(chosen && { deviceId: { exact: chosen } }) } });
  const [track] = media.getAudioTracks();
  if (Object.keys(UNTOUCHED).some((name) => track.getSettings()[name])) {
    say("This browser keeps its speech filters on, which destroy lung sounds. Use another one.");
  }
  listDevices();
  const context = new AudioContext();
  await context.audioWorklet.addModule("static/tap.js");
  const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const view = openLiveView(context.sampleRate);
  const most = Math.min(mostSeconds * context.sampleRate, mostBytes / 4);
  const chunks = [];

  function stop() {
    tap.port.onmessage = track.onended = null;
    track.stop();
    context.close();
    view.close();
    done(wavFile(chunks, context.sampleRate));
  }

  tap.port.onmessage = ({ data }) => {
    chunks.push(data);
    view.push(data);
    if ((chunks.length + 2) * data.length > most) stop();
  };
  track.onended = stop;
  context.createMediaStreamSource(media).connect(tap);
  return stop;
}

// As 32-bit floats: lung sounds are often too faint for 16 bits.
function wavFile(chunks, rate) {
  const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  const header = ["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", Uint32Array.of(16), Uint16Array.of(3, 1),
    Uint32Array.of(rate, 4 * rate), Uint16Array.of(4, 32), "data", Uint32Array.of(size)];
  const now = new Date().toLocaleString("sv").replace(" ", "_").replaceAll(":", "-");
  return new File([...header, ...chunks], `recording_${now}.wav`, { type: "audio/wav" });
}

async function listDevices() {
  const select = $("#device");
  const chosen = select.value;
  const devices = await navigator.mediaDevices.enumerateDevices();
  const inputs = devices.filter(({ kind, label, deviceId }) => kind === "audioinput" && label && deviceId !== "default");
  select.replaceChildren(select.options[0], ...inputs.map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === chosen)));
}

function say(text) {
  Object.assign($("#unavailable"), { textContent: text, hidden: !text });
}
