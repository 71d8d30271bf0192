// Gives Fog a colour picker. It writes into the color field, which stays text because it also takes auto and scene.
import { app } from "../../scripts/app.js";

const CODE = /^#[0-9a-f]{6}$/i;

app.registerExtension({
  name: "BeyondHaze.FogColor",
  nodeCreated(node) {
    if (node.comfyClass !== "BeyondHazeFog") return;
    const field = node.widgets.find((widget) => widget.name === "color");
    const pick = (code) => (field.value = code.slice(0, 7));
    // Last and unsaved, so that every saved value keeps its place in the list.
    const picker = node.addWidget("color", "pick a color", "#c8d0dc", pick, { serialize: false });
    picker.serialize = false;
    picker.tooltip = "Writes the chosen colour into color. Type auto there to go back.";
    for (const [owner, event] of [[field, "callback"], [node, "onConfigure"]]) {
      const earlier = owner[event];
      owner[event] = function (...values) {
        earlier?.apply(this, values);
        if (CODE.test(field.value)) picker.value = field.value;
      };
    }
  },
});
