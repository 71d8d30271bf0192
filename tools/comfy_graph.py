"""A ComfyUI graph, declared in Python."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Link:
    node: str
    slot: int


@dataclass
class Node:
    id: str
    type: str
    title: str | None
    inputs: dict[str, Any]
    folded: bool = False

    def __getitem__(self, slot: int) -> Link:
        """That output, to pass as another node's input."""
        return Link(self.id, slot)


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)

    def add(self, node_type: str, title: str | None = None, /, **inputs: Any) -> Node:
        """Inputs that are left out keep their defaults."""
        self.nodes.append(Node(str(len(self.nodes) + 1), node_type, title, inputs))
        return self.nodes[-1]


@dataclass(frozen=True)
class Download:
    """A model file, as the page offers it to a user who lacks it."""

    name: str
    url: str
    directory: str

    @classmethod
    def of(cls, directory: str, url: str) -> Download:
        return cls(url.rpartition("/")[2], url, directory)


@dataclass
class Workflow(Graph):
    """A graph for workflows/."""

    note: str = ""
    """Markdown, shown beside the graph."""
    thumbnail: list[Link] = field(default_factory=list)
    """IMAGE outputs, shown as strips from left to right. Only the nodes that these depend on are run."""
    downloads: list[Download] = field(default_factory=list)

    def fold(self, node_type: str, title: str | None = None, /, **inputs: Any) -> Node:
        """Add a node that the user need not touch, shown as its title alone."""
        node = self.add(node_type, title, **inputs)
        node.folded = True
        return node
