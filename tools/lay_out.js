// Runs in ComfyUI's page. Builds a declared graph in tidy columns and returns it in the format that ComfyUI saves.
// ComfyUI stops drawing text below a zoom of 0.57, so the columns are filled to a height that a laptop shows whole.
({ name, nodes, note, downloads }) => {
  const [GAP, TITLE, WIDTH, RESULT_WIDTH, HEIGHT] = [24, 30, 280, 360, 780];
  const RESULTS = ["PreviewImage", "SaveImage", "SaveImageAdvanced", "MaskPreview", "SaveVideo", "ImageCompare"];
  const TALL = { LoadImage: 320, LoadVideo: 300, CLIPTextEncode: 110 };
  const graph = app.graph;
  graph.clear();

  const help = LiteGraph.createNode("MarkdownNote");
  const made = new Map();
  for (const { id, type, title, inputs, folded } of nodes) {
    const node = LiteGraph.createNode(type);
    if (!node) throw new Error(`There is no node ${type}`);
    // Joining the graph would give the widgets the values of the last node that had this id.
    const defaults = (node.widgets ?? []).map((widget) => [widget, widget.value]);
    graph.add(node);
    for (const [widget, value] of defaults) widget.value = value;
    if (title) node.title = title;
    for (const widget of node.widgets ?? []) if (widget.name === "control_after_generate") widget.value = "fixed";
    for (const [input, value] of Object.entries(inputs)) {
      const source = made.get(value?.node);
      const widget = node.widgets?.find((widget) => widget.name === input);
      if (widget && !source) widget.value = value;
      else if (!source?.connect(value.slot, node, input)) throw new Error(`${type} cannot take that as its ${input}`);
    }
    const models = downloads.filter((download) => Object.values(inputs).includes(download.name));
    if (models.length) node.properties.models = models;
    node.flags.collapsed = folded;
    // Nodes 2.0 draws each control higher than the canvas does.
    const natural = node.computeSize()[1] + 6 * (node.widgets?.length ?? 0) + 20;
    const result = RESULTS.includes(type) || type === "BeyondHazeScore";
    node.setSize(result ? [RESULT_WIDTH, 340] : [WIDTH, TALL[type] ?? natural]);
    made.set(id, node);
  }

  graph.add(help);
  help.title = "How to use this";
  help.widgets[0].value = note;
  const shown = note.replace(/\]\(.*?\)|\*\*/g, "").split("\n");
  help.setSize([WIDTH, 30 + 17 * shown.reduce((sum, line) => sum + Math.ceil((line.length + 1) / 44), 0)]);

  // In the declared order, each node goes under the last if it fits. Results have columns of their own, on the right.
  const [first, ...rest] = made.values();
  const isResult = (node) => node.size[0] === RESULT_WIDTH;
  let [left, top, width] = [0, 0, WIDTH];
  for (const node of [first, help, ...rest.filter((node) => !isResult(node)), ...rest.filter(isResult)]) {
    const height = TITLE + (node.flags.collapsed ? 0 : node.size[1]);
    if (top + height > HEIGHT || node.size[0] !== width) [left, top, width] = [left + width + GAP, 0, node.size[0]];
    node.pos = [left, top + TITLE];
    top += height + GAP / 2;
  }

  // A dropped file opens on the whole graph, clear of the toolbars, in a window of 1280x720.
  const bottom = Math.max(...graph.nodes.map((node) => node.pos[1] + (node.flags.collapsed ? 0 : node.size[1])));
  const scale = Math.floor(100 * Math.min(1, 1190 / (left + width), 560 / bottom)) / 100;
  const saved = graph.serialize();
  delete saved.id;
  saved.extra = { beyondhaze: name, ds: { scale, offset: [Math.round(75 / scale), Math.round(105 / scale)] } };
  return saved;
}
