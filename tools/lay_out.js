// Runs in ComfyUI's page. Builds a declared graph in tidy columns and returns it in the format that ComfyUI saves.
({ name, nodes, note }) => {
  const [GAP, TITLE, WIDTH, PICTURE] = [60, 30, 330, [420, 320]];
  const graph = app.graph;
  graph.clear();

  const made = new Map();
  for (const { id, type, title, inputs } of nodes) {
    const node = LiteGraph.createNode(type);
    if (!node) throw new Error(`There is no node ${type}`);
    // Joining the graph would give the widgets the values of the last node that had this id.
    const defaults = (node.widgets ?? []).map((widget) => [widget, widget.value]);
    graph.add(node);
    for (const [widget, value] of defaults) widget.value = value;
    if (title) node.title = title;
    node.sources = [];
    for (const widget of node.widgets ?? []) if (widget.name === "control_after_generate") widget.value = "fixed";
    for (const [input, value] of Object.entries(inputs)) {
      const source = made.get(value?.node);
      const widget = node.widgets?.find((widget) => widget.name === input);
      if (source?.connect(value.slot, node, input)) node.sources.push(source);
      else if (widget && !source) widget.value = value;
      else throw new Error(`${type} cannot take that as its ${input}`);
    }
    node.depth = Math.max(0, ...node.sources.map((source) => source.depth + 1));
    const shown = { LoadImage: [WIDTH, 360], PreviewImage: PICTURE, SaveImage: PICTURE, MaskPreview: PICTURE };
    shown.SaveImageAdvanced = [PICTURE[0], PICTURE[1] + 80];
    node.setSize(shown[type] ?? [WIDTH, node.computeSize()[1]]);
    made.set(id, node);
  }

  // Pictures stand side by side on the right, two to a row, above the nodes that show text.
  const all = [...made.values()];
  const isPicture = (node) => node.size[0] === PICTURE[0];
  const ends = [...all.filter(isPicture), ...all.filter((node) => node.type === "BeyondHazeScore")];
  const steps = all.filter((node) => !ends.includes(node));
  // A long chain is folded into four columns, since labels vanish when the view is zoomed far out.
  const fold = Math.max(1, ...steps.map((node) => Math.ceil(node.depth / 3)));
  for (const node of steps) node.column = Math.ceil(node.depth / fold);
  const last = Math.max(...steps.map((node) => node.column));
  // Later columns start lower, so that links from the first one pass above them.
  const bottoms = Array.from({ length: last + 1 }, (_, column) => (column ? 80 : 0));
  for (const node of steps) {
    const level = node.sources.length === 1 && node.column > 1 ? node.sources[0].pos[1] + 80 : 0;
    node.pos = [node.column * (WIDTH + GAP), Math.max(bottoms[node.column], level)];
    bottoms[node.column] = node.pos[1] + node.size[1] + TITLE + GAP / 2;
  }
  let top = 0;
  for (let first = 0; first < ends.length; first += 2) {
    const row = ends.slice(first, first + 2);
    row.forEach((node, index) => {
      node.pos = [(last + 1) * (WIDTH + GAP) + index * (PICTURE[0] + GAP / 2), top];
      node.setSize([PICTURE[0], node.size[1]]);
    });
    top += Math.max(...row.map((node) => node.size[1])) + TITLE + GAP / 2;
  }

  if (note) {
    const node = LiteGraph.createNode("MarkdownNote");
    graph.add(node);
    node.title = "How to use this";
    node.widgets[0].value = note;
    node.pos = [0, bottoms[0]];
    const lines = note.split("\n").reduce((sum, line) => sum + Math.ceil((line.length + 1) / 60), 0);
    node.setSize([WIDTH, 40 + 17 * lines]);
  }

  // The first view holds the whole graph, clear of the toolbars, in a window of 1920x1080.
  const reach = (axis) => Math.max(...graph.nodes.map((node) => node.pos[axis] + node.size[axis]));
  const scale = Math.floor(100 * Math.min(1, 1780 / reach(0), 860 / reach(1))) / 100;
  const saved = graph.serialize();
  delete saved.id;
  saved.extra = { beyondhaze: name, ds: { scale, offset: [Math.round(90 / scale), Math.round(150 / scale)] } };
  return saved;
}
