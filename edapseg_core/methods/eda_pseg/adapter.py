"""The Graph Matching Adapter (section 3.2). It is used in training only."""

from typing import NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from edapseg_core.methods.eda_pseg import matching
from edapseg_core.methods.eda_pseg.nodes import Nodes, complete, remember
from edapseg_core.settings import Settings


class GraphSettings(Settings):
    weight: NonNegativeFloat = 0.1  # γ
    ramp: float = Field(default=0.175, ge=0, le=1)  # the share of the run over which γ rises
    nodes_per_set: PositiveInt = 8
    matching: NonNegativeFloat = 1
    edge: NonNegativeFloat = 1
    unknown: NonNegativeFloat = 0.5  # β


class Graph(NamedTuple):
    source: Nodes
    target: Nodes
    matching: Tensor  # Ns x Nt


class GraphAttention(nn.Module):
    """One head. Returns the updated N x C nodes, and their N x M edges to the context."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.dropout, self.norm = nn.Dropout(0.1), nn.LayerNorm(width)

    def forward(self, nodes: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.query(nodes) @ self.key(context).T / nodes.shape[1] ** 0.5
        edges = self.dropout(scores.softmax(dim=1))
        return self.norm(nodes + self.dropout(self.output(edges @ self.value(context)))), edges


class GraphMatchingAdapter(nn.Module):
    memory: Tensor  # 2 x K x C: source, target

    def __init__(self, width: int, classes: int, settings: GraphSettings) -> None:
        super().__init__()
        self.settings, self.unknown_id = settings, classes - 1
        self.within, self.across = GraphAttention(width), GraphAttention(width)
        self.affinity = matching.Affinity(width)
        self.register_buffer("memory", torch.randn(2, classes, width))
        self.latest: Graph | None = None  # for the plots

    def forward(self, source: Nodes, target: Nodes) -> dict[str, Tensor]:
        """The terms of Equation 2 for sampled nodes; none if neither domain has a node."""
        source, target = (
            complete(source, target, self.memory[0]),
            complete(target, source, self.memory[1]),
        )
        if not len(source.labels):
            return {}

        in_source, source_edges = self.within(source.features, source.features)
        in_target, target_edges = self.within(target.features, target.features)
        remember(self.memory[0], Nodes(in_source, source.labels))
        remember(self.memory[1], Nodes(in_target, target.labels))
        target = Nodes(self.across(in_target, in_source.detach())[0], target.labels)
        source = Nodes(self.across(in_source, target.features.detach())[0], source.labels)

        matched = matching.sinkhorn(self.affinity(source.features, target.features))
        wanted = matching.matching_labels(source.labels, target.labels, self.unknown_id)
        apart = matching.unknown_loss(source, self.unknown_id) + matching.unknown_loss(
            target, self.unknown_id
        )
        source, target = (
            Nodes(nodes.features.detach(), nodes.labels) for nodes in (source, target)
        )
        self.latest = Graph(source, target, matched.detach())
        return {
            "matching": self.settings.matching * matching.matching_loss(matched, wanted),
            "edge": self.settings.edge * matching.edge_loss(matched, source_edges, target_edges),
            "unknown": self.settings.unknown * apart,
        }
