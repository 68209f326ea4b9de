"""Data-flow analysis of a ComfyUI node graph, which finds where the saved pixels come from.

ComfyUI also crops, upscales and inpaints photographs and estimates their depth, so the presence of
a model does not show that an image was generated.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, auto
from graphlib import TopologicalSorter
from typing import Any

from modeltell.provenance.declaration import OriginClaim, is_input_regenerated

MODEL_NAME_INPUTS = ("ckpt_name", "unet_name")
MODEL_LINK_PATTERN = re.compile("model|guider|pipe", re.IGNORECASE)
# Links that steer a node. Any other link is assumed to carry pixels or latents.
CONTROL_LINK_PATTERN = re.compile(
    "model|guider|pipe|conditioning|positive|negative|clip|vae|control|mask|sigmas|seed"
    "|width|height|size|text|prompt|filename",
    re.IGNORECASE,
)
IMAGE_LOADER_PATTERN = re.compile(r"load\W?image(?!mask)|image\W?load", re.IGNORECASE)
INPAINTING_NODE_PATTERN = re.compile("inpaint|noisemask|detailer", re.IGNORECASE)
SAMPLER_NODE_PATTERN = re.compile(r"KSampler(?!Select)|SamplerCustom")


class PixelOrigin(Flag):
    """What has contributed to the output of a node."""

    LOADED = auto()
    GENERATED = auto()
    MASKED = auto()


@dataclass(frozen=True)
class GraphNode:
    """A node of the graph.

    Attributes:
        values: The constant inputs, by name.
        links: The ID of the node that provides each other input, by name.
    """

    class_type: str
    values: Mapping[str, Any]
    links: Mapping[str, str]

    @property
    def is_sampler(self) -> bool:
        """Whether the node runs a diffusion model. Custom nodes are known by their inputs."""
        input_names = {*self.values, *self.links}
        has_sampler_inputs = "steps" in input_names and bool(input_names & {"seed", "noise_seed"})
        return has_sampler_inputs or bool(SAMPLER_NODE_PATTERN.search(self.class_type))


def parse_graph_nodes(graph: Mapping[str, Any]) -> dict[str, GraphNode]:
    """Return the nodes of a graph in ComfyUI's API format, by ID."""
    entries = {
        node_id: entry
        for node_id, entry in graph.items()
        if isinstance(entry, dict) and "class_type" in entry
    }
    nodes = {}
    for node_id, entry in entries.items():
        values, links = {}, {}
        for name, value in entry.get("inputs", {}).items():
            match value:
                case [source_id, int()] if str(source_id) in entries:
                    links[name] = str(source_id)
                case _:
                    values[name] = value
        nodes[node_id] = GraphNode(str(entry["class_type"]), values, links)
    return nodes


def find_diffusion_models(nodes: Mapping[str, GraphNode]) -> list[str]:
    """Return the distinct file names of the diffusion models, without those of preprocessors."""
    model_node_ids = {
        node_id
        for node_id, node in nodes.items()
        if node.is_sampler or "unet_name" in node.values or "Checkpoint" in node.class_type
    }
    for node_id in reversed(_sort_topologically(nodes)):
        if node_id in model_node_ids:
            links = nodes[node_id].links
            model_node_ids.update(links[name] for name in links if MODEL_LINK_PATTERN.search(name))
    model_names = (
        node.values.get(input_name)
        for node_id, node in nodes.items()
        if node_id in model_node_ids
        for input_name in MODEL_NAME_INPUTS
    )
    return list(dict.fromkeys(name for name in model_names if isinstance(name, str)))


def classify_graph(nodes: Mapping[str, GraphNode]) -> OriginClaim:
    """Return whether the graph's saved images are generated entirely, in part or not at all."""
    origins: dict[str, PixelOrigin] = {}
    for node_id in _sort_topologically(nodes):
        origins[node_id] = _compute_pixel_origin(nodes[node_id], origins)
    linked_ids = {source_id for node in nodes.values() for source_id in node.links.values()}
    sink_ids = nodes.keys() - linked_ids
    saver_ids = {node_id for node_id in sink_ids if "Save" in nodes[node_id].class_type}
    origin = PixelOrigin(0)
    for node_id in saver_ids or sink_ids:
        origin |= origins[node_id]
    if PixelOrigin.LOADED in origin:
        return "ai-edited" if PixelOrigin.GENERATED in origin else "neither"
    # Without an input image, a diffusion model implies generation even by an unknown sampler.
    return "ai" if PixelOrigin.GENERATED in origin or find_diffusion_models(nodes) else "neither"


def _compute_pixel_origin(node: GraphNode, origins: Mapping[str, PixelOrigin]) -> PixelOrigin:
    """Return the origin of a node's output, given the `origins` of the nodes before it."""
    origin = PixelOrigin(0)
    for name, source_id in node.links.items():
        if not CONTROL_LINK_PATTERN.search(name):
            origin |= origins[source_id]
    if IMAGE_LOADER_PATTERN.search(node.class_type):
        origin |= PixelOrigin.LOADED
    if INPAINTING_NODE_PATTERN.search(node.class_type):
        origin |= PixelOrigin.MASKED
    if not node.is_sampler:
        return origin
    if PixelOrigin.MASKED not in origin and is_input_regenerated(node.values.get("denoise")):
        return PixelOrigin.GENERATED
    return origin | PixelOrigin.GENERATED


def _sort_topologically(nodes: Mapping[str, GraphNode]) -> list[str]:
    """Return the node IDs, each after those that it depends on. A cycle raises `ValueError`."""
    dependencies = {node_id: node.links.values() for node_id, node in nodes.items()}
    return list(TopologicalSorter(dependencies).static_order())
