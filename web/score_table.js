// Shows the Score node's table on the node.
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "BeyondHaze.ScoreTable",
  nodeCreated(node) {
    if (node.comfyClass !== "BeyondHazeScore") return;
    const table = document.createElement("pre");
    table.className = "beyondhaze-scores";
    table.textContent = "Run to see the scores.";
    table.style.cssText = `margin: 0; padding: 6px; box-sizing: border-box; overflow: auto; border-radius: 4px;
      font: 12px/1.4 monospace; color: var(--input-text); background: var(--comfy-input-bg); user-select: text`;
    const widget = node.addDOMWidget("scores", "beyondhaze-scores", table, { serialize: false, getMinHeight: () => 90 });
    widget.serialize = false;
    node.setSize([Math.max(node.size[0], 330), node.computeSize()[1]]);

    const onExecuted = node.onExecuted;
    node.onExecuted = function (output) {
      onExecuted?.apply(this, arguments);
      table.textContent = (output.text ?? []).join("\n\n");
    };
  },
});
