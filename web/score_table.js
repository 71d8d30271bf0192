// Shows the Score node's table on the node.
//
// The table is read from the server's record of the open workflow's runs. The page's own events name a node only by
// its number, which other tabs use too, and what the page holds is lost at a reload.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const SCORE = "BeyondHazeScore";
const NOT_RUN = "Run to see the scores.";
const STOPPED = "The last run stopped before these scores.";
// A run of selected nodes may leave Score out, so this many earlier runs are searched.
const RUNS = 10;
// The content is placed absolutely, so that it scrolls within the node and does not stretch it.
const STYLE = `
  .beyondhaze-scores { position: relative; min-height: 150px; border-radius: 4px; font: 13px/1.4 sans-serif;
    color: var(--input-text); background: var(--comfy-input-bg); user-select: text }
  .beyondhaze-scores > div { position: absolute; inset: 0; padding: 6px; overflow: auto; outline: none }
  .beyondhaze-scores header { display: flex; justify-content: space-between; align-items: center }
  .beyondhaze-scores button { cursor: pointer }
  .beyondhaze-scores table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
  .beyondhaze-scores :is(th, td) { padding: 2px 4px; text-align: right; white-space: nowrap }
  .beyondhaze-scores :is(th, td):first-child { text-align: left }
  .beyondhaze-scores img { display: inline; width: 40px; height: 28px; margin-right: 6px; object-fit: cover;
    vertical-align: middle }`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// navigator.clipboard does not exist when ComfyUI is reached over plain HTTP from another machine.
function copy(text) {
  const source = element("textarea", { value: text, style: "position: fixed; opacity: 0" });
  document.body.append(source);
  source.select();
  document.execCommand("copy");
  source.remove();
}

function drawn({ heading, rows: [header, ...rows], notes, thumbnails, clipboard }) {
  const button = element("button", { title: "Copy for a spreadsheet", onclick: () => copy(clipboard) }, "Copy");
  const lines = rows.map((row) => element("tr", {}, ...row.map((cell) => element("td", {}, cell))));
  thumbnails.forEach((src, index) => lines[index].firstChild.prepend(element("img", { src, alt: "" })));
  const names = element("tr", {}, ...header.map((cell) => element("th", {}, cell)));
  return [element("header", {}, heading, button), element("table", {}, names, ...lines), ...notes];
}

// Each Score node, by the id that it runs under. In a subgraph, that starts with the subgraph node's id.
function scoreNodes(graph, prefix = "") {
  return graph.nodes.flatMap((node) => {
    if (node.subgraph) return scoreNodes(node.subgraph, `${prefix}${node.id}:`);
    return node.comfyClass === SCORE ? [[`${prefix}${node.id}`, node]] : [];
  });
}

const get = async (route) => (await api.fetchApi(route)).json();

async function lastResult(id, runs) {
  for (const run of runs) {
    const { outputs, status, workflow } = await (run.details ??= get(`/jobs/${run.id}`));
    if (workflow?.prompt[id]?.class_type !== SCORE) break;
    if (outputs[id]?.scores) return { run: run.id, scores: outputs[id].scores[0] };
    if (status !== "completed") return { run: run.id, message: STOPPED };
  }
  return { message: NOT_RUN };
}

let refreshes = 0;

async function refresh() {
  const [mine, nodes] = [++refreshes, scoreNodes(app.rootGraph)];
  if (!nodes.length) return;
  const query = { workflow_id: app.rootGraph.id, status: "completed,failed,cancelled", limit: RUNS };
  const { jobs } = await get(`/jobs?${new URLSearchParams(query)}`);
  for (const [id, node] of nodes) {
    const { run = "", scores, message } = await lastResult(id, jobs);
    if (mine !== refreshes) return;
    const content = node.widgets.find((widget) => widget.name === "scores").element.firstChild;
    if (content.dataset.run === run) continue;
    content.dataset.run = run;
    content.replaceChildren(...(scores ? drawn(scores) : [message]));
  }
}

app.registerExtension({
  name: "BeyondHaze.ScoreTable",
  setup() {
    document.head.append(element("style", {}, STYLE));
    // This is sent once a finished run is on record.
    api.addEventListener("status", ({ detail }) => detail && refresh());
  },
  afterConfigureGraph() {
    refresh();
  },
  nodeCreated(node) {
    if (node.comfyClass !== SCORE) return;
    const content = element("div", { tabIndex: 0 }, NOT_RUN);
    content.dataset.captureWheel = "true";
    const frame = element("div", { className: "beyondhaze-scores" }, content);
    const widget = node.addDOMWidget("scores", "beyondhaze-scores", frame, { serialize: false, getMinHeight: () => 170 });
    widget.serialize = false;
    node.setSize([Math.max(node.size[0], 330), node.computeSize()[1]]);
  },
});
