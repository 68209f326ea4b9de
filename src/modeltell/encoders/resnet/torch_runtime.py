"""A PyTorch interpreter of the quantized ResNet graph, for which ONNX Runtime has no GPU kernels.

A quantized activation is held as a float tensor of its integers minus their zero point. Integers up
to 255 are exact in float32 and in TF32, so the arithmetic matches that of the CPU.
"""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from modeltell.encoders.resnet.onnx_builder import PIXEL_ZERO_POINT

RUNS_BEFORE_GRAPH_CAPTURE = 4
MAX_CUDA_GRAPH_COUNT = 8  # Each captured graph retains the memory of its activations.

TensorOperation = Callable[..., Any]


class _CompiledNode(NamedTuple):
    operation: TensorOperation
    input_names: list[str]
    output_name: str
    last_used_names: set[str]  # No later node reads these inputs, so they can be freed.


class _CapturedGraph(NamedTuple):
    cuda_graph: Any
    static_inputs: dict[str, Any]
    static_output: Any


class TorchSession:
    """An `InferenceSession` that runs the serialized ONNX `graph` on a PyTorch `device`.

    Launching the kernels takes longer than running them. An input shape that recurs is therefore
    captured as a CUDA graph and replayed.
    """

    def __init__(self, graph: bytes, device: str) -> None:
        self.device = device
        self._nodes = self._compile_nodes(onnx.load_from_string(graph).graph)
        self._run_counts_by_shape: Counter[tuple[int, ...]] = Counter()
        self._captures_by_shape: dict[tuple[int, ...], _CapturedGraph] = {}
        self._lock = threading.Lock()

    def compute_region_sums(
        self, pixels: NDArray[np.uint8], region_masks: Mapping[str, NDArray[np.uint8]]
    ) -> NDArray[Any]:
        with self._lock:
            if capture := self._captures_by_shape.get(pixels.shape):
                # The region masks depend only on the shape, so the captured ones remain valid.
                capture.static_inputs["pixels"].copy_(torch.from_numpy(pixels).to(self.device))
                capture.cuda_graph.replay()
                return np.asarray(capture.static_output.cpu())
            arrays = {"pixels": pixels, **region_masks}
            inputs = {name: self._to_tensor(array) for name, array in arrays.items()}
            sums = self._run_nodes(inputs)
            if sums.is_cuda and len(self._captures_by_shape) < MAX_CUDA_GRAPH_COUNT:
                self._capture_if_recurring(inputs)
            return np.asarray(sums.cpu())

    def _compile_nodes(self, graph: onnx.GraphProto) -> list[_CompiledNode]:
        """Bind each node's constants. The backward traversal finds each tensor's last use."""
        constants = {
            initializer.name: self._to_tensor(onnx.numpy_helper.to_array(initializer))
            for initializer in graph.initializer
        }
        compiled_nodes = []
        live_names = {"sums"}
        for node in reversed(graph.node):
            attributes = {
                attribute.name: onnx.helper.get_attribute_value(attribute)
                for attribute in node.attribute
            }
            constant_inputs = [constants[name] for name in node.input if name in constants]
            input_names = [name for name in node.input if name not in constants]
            compiled_nodes.append(
                _CompiledNode(
                    operation=OPERATOR_FACTORIES[node.op_type](*constant_inputs, **attributes),
                    input_names=input_names,
                    output_name=node.output[0],
                    last_used_names=set(input_names) - live_names,
                )
            )
            live_names.update(input_names)
        return compiled_nodes[::-1]

    def _capture_if_recurring(self, inputs: dict[str, Any]) -> None:
        shape = tuple(inputs["pixels"].shape)
        self._run_counts_by_shape[shape] += 1
        if self._run_counts_by_shape[shape] == RUNS_BEFORE_GRAPH_CAPTURE:
            cuda_graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(cuda_graph, capture_error_mode="thread_local"):
                sums = self._run_nodes(inputs)
            self._captures_by_shape[shape] = _CapturedGraph(
                cuda_graph, static_inputs=inputs, static_output=sums
            )

    def _run_nodes(self, inputs: dict[str, Any]) -> Any:
        tensors = inputs | {"pixels": inputs["pixels"] - PIXEL_ZERO_POINT}
        for operation, input_names, output_name, last_used_names in self._nodes:
            tensors[output_name] = operation(*(tensors[name] for name in input_names))
            for name in last_used_names:
                del tensors[name]
        return tensors["sums"]

    def _to_tensor(self, array: NDArray[Any]) -> Any:
        return torch.tensor(array, device=self.device).float()


def _create_quantizer(zero_point: Any) -> TensorOperation:
    """Return an in-place operation that rounds and saturates as uint8 with `zero_point` does."""
    min_value = -float(zero_point)
    return lambda values: values.round_().clamp_(min_value, min_value + 255)


def _create_convolution(*constants: Any, strides: list[int], pads: list[int]) -> TensorOperation:
    input_scale, _, kernel, weight_scales, _, output_scale, output_zero_point, bias = constants
    multipliers = (input_scale * weight_scales / output_scale)[:, None, None]
    quantize = _create_quantizer(output_zero_point)
    kernel = kernel.contiguous(memory_format=torch.channels_last)
    return lambda inputs: quantize(
        torch.conv2d(inputs, kernel, bias, strides, pads[:2]).mul_(multipliers)
    )


def _create_addition(*constants: Any) -> TensorOperation:
    left_scale, _, right_scale, _, output_scale, output_zero_point = constants
    left_multiplier = float(left_scale / output_scale)
    right_multiplier = float(right_scale / output_scale)
    quantize = _create_quantizer(output_zero_point)
    return lambda left, right: quantize(
        (left * left_multiplier).add_(right, alpha=right_multiplier)
    )


def _create_max_pool(
    kernel_shape: list[int], strides: list[int], pads: list[int]
) -> TensorOperation:
    max_pool: TensorOperation = torch.nn.MaxPool2d(kernel_shape, strides, pads[:2])
    return max_pool


# Each factory takes a node's constant inputs and its ONNX attributes, and returns a function of
# the node's other inputs.
OPERATOR_FACTORIES: dict[str, Callable[..., TensorOperation]] = {
    "QLinearConv": _create_convolution,
    "QLinearAdd": _create_addition,
    "MaxPool": _create_max_pool,
    "Transpose": lambda perm: lambda tensor: tensor.permute(perm),
    "MatMulInteger": lambda: torch.matmul,
    # The ONNX graph takes a single image. These two preserve an additional leading batch axis.
    "Flatten": lambda axis: torch.nn.Flatten(1, axis - 1),
    "Concat": lambda axis: lambda *tensors: torch.cat(tensors, axis + 1),
}
