// ComfyUI lists a pack's templates in whatever order the disk gives them. This puts ours in the order of use.
import { api } from "../../scripts/api.js";

const PACK = decodeURIComponent(new URL(import.meta.url).pathname.split("/").at(-2));
const ORDER = [
  // No download
  "dehaze-and-compare",
  "merge-a-painting",
  "generative-levels",
  "dehaze-video",
  "day-fog",
  "night-fog",
  "depth-guided-fog",
  "fog-video",
  "degrade-and-score",
  // With a model
  "fog-behind-a-subject",
  "merge-edit-model",
  "dehaze-with-checkpoint",
  "inpaint-lost-signal",
  "dehaze-with-lora",
];

const unordered = api.getWorkflowTemplates;
api.getWorkflowTemplates = async function () {
  const templates = await unordered.call(this);
  templates[PACK]?.sort((a, b) => ORDER.indexOf(a) - ORDER.indexOf(b));
  return templates;
};
