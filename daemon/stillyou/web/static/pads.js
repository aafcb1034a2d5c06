// The PIN pad, the signature pad and the camera. Each hands one sample at a time to `submit`.

import { button, h } from "./ui.js";

const [MIN_TAPS, MAX_TAPS] = [4, 32];
const [MIN_POINTS, MAX_POINTS] = [10, 6000];
const PHOTO_SIDE = 1280;

const columns = (rows, names) => Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name] ?? null)]));

function pin(submit) {
  let taps = [];
  const held = new Map(); // by pointer or key
  const dots = h("output.dots");

  function show() {
    dots.textContent = "●".repeat(taps.length);
    dots.ariaLabel = `${taps.length} digits entered`;
    ok.disabled = taps.length < MIN_TAPS;
  }
  function clear() {
    taps = [];
    show();
    pad.focus({ preventScroll: true });
  }
  function press(source, code, event, more) {
    if (taps.length < MAX_TAPS) held.set(source, taps[taps.push({ code, down: event.timeStamp, ...more }) - 1]);
    show();
  }
  function release(source, event, more) {
    Object.assign(held.get(source) ?? {}, { up: event.timeStamp }, more);
    held.delete(source);
  }
  function finish() {
    if (taps.length < MIN_TAPS) return clear(); // or the next try would be added to it
    const names = ["code", "down", "up", "x", "y", "up_x", "up_y", "pressure", "size"];
    const sample = columns(
      taps,
      names.filter((name) => name === "up" || taps.some((tap) => name in tap)),
    );
    clear();
    submit(sample);
  }
  function offset({ target, clientX, clientY }) {
    const { left, top, width, height } = target.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  const digit = (code) =>
    h(
      "button",
      {
        type: "button",
        tabindex: -1,
        onpointerdown(event) {
          if (event.button) return;
          const [x, y] = offset(event);
          const touch = event.pointerType !== "mouse" && { pressure: event.pressure, size: event.width };
          event.target.setPointerCapture(event.pointerId);
          press(event.pointerId, code, event, { x, y, ...touch });
        },
        onpointerup(event) {
          const [up_x, up_y] = offset(event);
          release(event.pointerId, event, { up_x, up_y });
        },
        onclick: (event) => event.detail || event.pointerType || press(null, code, event), // a screen reader's
      },
      code,
    );

  const ok = button("OK", finish, "primary");
  const pad = h(
    "div.pin",
    {
      tabindex: 0,
      role: "group",
      "aria-label": "PIN pad. Type the digits, then Enter.",
      onkeydown(event) {
        if (event.ctrlKey || event.metaKey || event.repeat) return;
        if (/^\d$/.test(event.key)) press(event.code, event.key, event);
        else if (["Backspace", "Delete"].includes(event.key))
          clear(); // a corrected entry has no rhythm
        else if (event.key === "Enter" && !event.target.matches(".quiet")) held.set("Enter", {});
        else return;
        event.preventDefault();
      },
      onkeyup: (event) => (event.key === "Enter" ? held.delete("Enter") && finish() : release(event.code, event)),
    },
    dots,
    [..."123456789"].map(digit),
    button("Clear", clear, "quiet"),
    digit("0"),
    ok,
  );
  show();
  return pad;
}

function signature(submit) {
  let points = [];
  let pointer = null;
  let stroke = 0;
  const ink = h("path");

  function draw() {
    ink.setAttribute(
      "d",
      points.map((p, i) => `${p.stroke === points[i - 1]?.stroke ? "" : `M${p.x} ${p.y}`}L${p.x} ${p.y}`).join(""),
    );
    done.disabled = points.length < MIN_POINTS;
  }
  function note(event) {
    const { left, top } = paper.getBoundingClientRect();
    const finer = event.getCoalescedEvents?.();
    for (const { timeStamp: t, clientX, clientY, pressure } of finer?.length ? finer : [event]) {
      points.push({ t, x: clientX - left, y: clientY - top, stroke, ...(event.pointerType === "pen" && { pressure }) });
    }
    draw();
  }
  function clear() {
    points = [];
    draw();
  }
  function finish() {
    const step = Math.ceil(points.length / MAX_POINTS);
    const names = ["t", "x", "y", "stroke", ...(points.every((point) => "pressure" in point) ? ["pressure"] : [])];
    const sample = columns(
      points.filter((_, index) => index % step === 0),
      names,
    );
    clear();
    submit(sample);
  }

  const paper = h(
    "svg.paper",
    {
      role: "img",
      "aria-label": "Signature pad. Sign with a finger, pen or mouse.",
      onpointerdown(event) {
        if (event.button || (pointer !== null && event.pointerType !== "pen")) return; // a resting palm
        if (pointer !== null) points = points.filter((point) => point.stroke !== stroke);
        paper.setPointerCapture((pointer = event.pointerId));
        stroke += 1;
        note(event);
      },
      onpointermove: (event) => void (event.pointerId === pointer && note(event)),
      onlostpointercapture: (event) => void (event.pointerId === pointer && (pointer = null)),
    },
    h("line", { x1: "8%", x2: "92%", y1: "76%", y2: "76%" }),
    h("text", { x: "8%", y: "88%" }, "Sign here"),
    ink,
  );
  const done = button("Done", finish, "primary");
  draw();
  return h("div.stack", paper, h("div.row.even", button("Clear", clear), done));
}

function grip(submit) {
  const video = h("video", { autoplay: true, playsinline: true, hidden: true });
  const hint = h("p.muted.centred", "Hold your pen as you write, over a plain ground, with the whole hand in view.");

  async function send(source) {
    const picture = await createImageBitmap(source).catch(() => null);
    if (!picture) return void (hint.textContent = "That is not a picture that this browser can read.");
    const scale = Math.min(1, PHOTO_SIDE / Math.max(picture.width, picture.height));
    const canvas = h("canvas", {
      width: Math.round(scale * picture.width),
      height: Math.round(scale * picture.height),
    });
    canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
    submit({ image: canvas.toDataURL("image/jpeg", 0.9).split(",")[1] });
  }
  async function start() {
    try {
      const stream = (video.srcObject = await navigator.mediaDevices.getUserMedia({
        video: { facingMode: "environment", width: PHOTO_SIDE },
      }));
      const gone = setInterval(() => {
        if (video.isConnected) return;
        stream.getTracks().forEach((track) => track.stop());
        clearInterval(gone);
      }, 300);
      video.hidden = false;
      Object.assign(shoot, { textContent: "Take the photo", onclick: () => send(video) });
    } catch {
      hint.textContent = "The camera is not available. Allow it for this page, or choose a photo.";
    }
  }

  const shoot = button("Start the camera", start, "primary");
  const onchange = () => file.files[0] && send(file.files[0]).then(() => (file.value = ""));
  const file = h("input", { type: "file", accept: "image/*", hidden: true, onchange });
  return h(
    "div.stack",
    video,
    hint,
    h(
      "div.row.even",
      button("Choose a photo", () => file.click()),
      shoot,
    ),
    file,
  );
}

export const METHODS = {
  pin: { name: "PIN", pad: pin, ask: "Enter your PIN, the way you always do." },
  signature: { name: "Signature", pad: signature, ask: "Sign, the way you always do." },
  grip: { name: "Pen grip", pad: grip, ask: "Now show how you hold a pen." },
};
