// A photo of the pen grip, from the camera or a file.

import { h } from "../lib/dom.js";
import { button } from "../lib/ui.js";

const PHOTO_SIDE = 1280;

export function grip(submit) {
  const video = h("video", { autoplay: true, playsinline: true, hidden: true });
  const hint = h("p.muted.centred", "Hold your pen as you write, with the whole hand in the middle.");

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
