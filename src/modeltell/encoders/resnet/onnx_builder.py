"""Static 8-bit post-training quantization of the first blocks of ResNet-50, as an ONNX graph.

The graph sums its activations over regions. Its inputs are `pixels`, of shape (1, height, width,
3), and for each of the strides 2, 4 and 8 a binary matrix `regions_STRIDE` of shape (region_count,
position_count). Its output is `sums`, of shape (region_count, channel_count).

Fingerprints lie in weak activations, and one quantization step per tensor costs about five points
of accuracy. Each activation channel therefore has its own scale, which is folded into the weights
of the adjacent convolutions (cross-layer equalization).

The graph is cached by identity, so increment `GRAPH_REVISION` when this module's output changes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from modeltell.array_types import FloatArray

PIXEL_MEAN = np.array([0.485, 0.456, 0.406]) * 255
PIXEL_STD = np.array([0.229, 0.224, 0.225]) * 255
PIXEL_ZERO_POINT = 114
ACTIVATION_RANGE_HEADROOM = 1.25
MAX_CHANNEL_SCALE_RATIO = 200  # Between the largest and the smallest scale in an activation.
# x86 processors without VNNI add two products in 16 bits, which weights beyond 64 can overflow.
MAX_QUANTIZED_WEIGHT = 63
MAX_QUANTIZED_BIAS = 1e8  # Well within the range of int32.
BATCH_NORM_EPSILON = 1e-5
STEM_LAYER_NAME = "embedder.embedder"
POOLING_LAYER_NAME = "embedder.pooler"
STAGE_BLOCK_INDICES = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (1, 3)]
ONNX_OPSET_VERSION = 17
ONNX_IR_VERSION = 8

StateDict = Mapping[str, NDArray[Any]]
# For each activation, the per-channel "mean" and "range" (a high quantile of the magnitudes).
ActivationStatistics = Mapping[str, Mapping[str, list[float]]]


class QuantizedGraphBuilder:
    """Accumulates the nodes and constants of the graph. Methods return the names of new tensors.

    An activation's real value is `(integer - zero_point) * scale * channel_scale`.

    Attributes:
        region_sum_names: The tensors that are concatenated into the graph's output.
        quantization_parameters: Each activation's `(scale, zero_point)`.
        channel_scales: Each activation's per-channel scales.
        channel_means: Each activation's per-channel means, for bias correction.
    """

    def __init__(self, weights: StateDict, statistics: ActivationStatistics) -> None:
        self.weights = weights
        self.statistics = statistics
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.region_sum_names: list[str] = []
        self.quantization_parameters = {"input": (1.0, PIXEL_ZERO_POINT)}
        self.channel_scales = {"input": 1 / PIXEL_STD}
        self.channel_means = {"input": np.zeros(3)}

    def add_stem(self) -> str:
        """Add the layers from the `pixels` input up to the first bottleneck block."""
        self._add_node("Transpose", ["pixels"], "input", perm=[0, 3, 1, 2])
        stem = self._add_convolution("input", STEM_LAYER_NAME, stride=2)
        self._add_region_sums(stem, total_stride=2)
        pooled = self._add_node(
            "MaxPool", [stem], "pool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
        )
        self.quantization_parameters[pooled] = self.quantization_parameters[stem]
        self.channel_scales[pooled] = self.channel_scales[stem]
        self.channel_means[pooled] = np.array(self.statistics[POOLING_LAYER_NAME]["mean"])
        return pooled

    def add_bottleneck_block(self, input_name: str, stage_index: int, block_index: int) -> str:
        """Add a residual block, and the region sums of its three ReLU activations."""
        block_name = f"encoder.stages.{stage_index}.layers.{block_index}"
        stride = 2 if (stage_index, block_index) == (1, 0) else 1
        total_stride = 4 << stage_index

        branch = self._add_convolution(input_name, f"{block_name}.layer.0")
        self._add_region_sums(branch, total_stride // stride)
        branch = self._add_convolution(branch, f"{block_name}.layer.1", stride)
        self._add_region_sums(branch, total_stride)
        branch = self._add_convolution(branch, f"{block_name}.layer.2", has_relu=False)
        shortcut = input_name
        if block_index == 0:
            shortcut = self._add_convolution(
                input_name, f"{block_name}.shortcut", stride, has_relu=False
            )
        inputs = [
            branch,
            *self._add_quantization_constants(branch),
            shortcut,
            *self._add_quantization_constants(shortcut),
            *self._declare_activation(block_name, has_relu=True),
        ]
        self._add_node("QLinearAdd", inputs, block_name, domain="com.microsoft")
        self._add_region_sums(block_name, total_stride)
        return block_name

    def serialize_model(self) -> bytes:
        """Add the `sums` output, and return the serialized ONNX model."""
        self._add_node("Concat", self.region_sum_names, "sums", axis=1)
        inputs = [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, None, None, 3])]
        inputs += [
            helper.make_tensor_value_info(f"regions_{stride}", TensorProto.UINT8, [None, None])
            for stride in (2, 4, 8)
        ]
        outputs = [helper.make_tensor_value_info("sums", TensorProto.INT32, [None, None])]
        model = helper.make_model(
            helper.make_graph(self.nodes, "texture", inputs, outputs, self.initializers),
            opset_imports=[
                helper.make_opsetid("", ONNX_OPSET_VERSION),
                helper.make_opsetid("com.microsoft", 1),
            ],
            ir_version=ONNX_IR_VERSION,
        )
        return bytes(model.SerializeToString())

    def _add_convolution(
        self, input_name: str, layer_name: str, stride: int = 1, has_relu: bool = True
    ) -> str:
        """Add a convolution with its batch normalization and ReLU as one QLinearConv node."""
        output_constants = self._declare_activation(layer_name, has_relu)
        kernel, bias = self._fold_batch_normalization(layer_name)
        if layer_name == STEM_LAYER_NAME:
            # The input is centered on one zero point, not on the mean of each color channel.
            bias += kernel.sum(axis=(2, 3)) @ ((PIXEL_ZERO_POINT - PIXEL_MEAN) / PIXEL_STD)
        input_scales = self.channel_scales[input_name]
        output_scales = self.channel_scales[layer_name]
        kernel *= input_scales[:, None, None] / output_scales[:, None, None, None]
        bias /= output_scales

        input_step, _ = self.quantization_parameters[input_name]
        quantized_kernel, weight_steps, quantized_bias = _quantize_convolution(
            kernel, bias, input_step, input_means=self.channel_means[input_name] / input_scales
        )
        inputs = [
            input_name,
            *self._add_quantization_constants(input_name),
            self._add_initializer(quantized_kernel, np.int8),
            self._add_initializer(weight_steps, np.float32),
            self._add_initializer(np.zeros(len(weight_steps)), np.int8),
            *output_constants,
            self._add_initializer(quantized_bias, np.int32),
        ]
        pads = [kernel.shape[-1] // 2] * 4
        return self._add_node("QLinearConv", inputs, layer_name, strides=[stride] * 2, pads=pads)

    def _fold_batch_normalization(self, layer_name: str) -> tuple[FloatArray, FloatArray]:
        """Return the kernel and bias that equal a convolution followed by batch normalization."""

        def get_parameter(name: str) -> FloatArray:
            return self.weights[f"resnet.{layer_name}.{name}"].astype(np.float64)

        running_std = np.sqrt(get_parameter("normalization.running_var") + BATCH_NORM_EPSILON)
        running_mean = get_parameter("normalization.running_mean")
        gain = get_parameter("normalization.weight") / running_std
        kernel = get_parameter("convolution.weight") * gain[:, None, None, None]
        return kernel, get_parameter("normalization.bias") - gain * running_mean

    def _declare_activation(self, name: str, has_relu: bool) -> list[str]:
        """Choose an activation's quantization, and add its scale and zero point as constants."""
        range_rows = [self.statistics[tied]["range"] for tied in self._find_tied_activations(name)]
        ranges = np.max(range_rows, axis=0)
        self.channel_scales[name] = np.maximum(ranges, ranges.max() / MAX_CHANNEL_SCALE_RATIO)
        self.channel_means[name] = np.array(self.statistics[name]["mean"])
        max_magnitude = ACTIVATION_RANGE_HEADROOM * np.max(
            self.statistics[name]["range"] / self.channel_scales[name]
        )
        if has_relu:  # With a zero point of 0, uint8 saturation implements the ReLU.
            self.quantization_parameters[name] = (max_magnitude / 255, 0)
        else:
            self.quantization_parameters[name] = (max_magnitude / 127, 128)
        return self._add_quantization_constants(name)

    def _find_tied_activations(self, name: str) -> list[str]:
        """Return the activations that must have the channel scales of `name`, including itself.

        The activations in a stage's residual stream are added to each other, so they are tied.
        """
        stage_prefix = name.partition(".layers.")[0] + ".layers."
        residual_stream = [
            candidate
            for candidate in self.statistics
            if candidate.startswith(stage_prefix) and not candidate.endswith(("layer.0", "layer.1"))
        ]
        return residual_stream if name in residual_stream else [name]

    def _add_region_sums(self, name: str, total_stride: int) -> None:
        """Sum an activation over each region. `total_stride` is its stride in input pixels."""
        channels_last = self._add_node("Transpose", [name], f"{name}.last", perm=[0, 2, 3, 1])
        rows = self._add_node("Flatten", [channels_last], f"{name}.rows", axis=3)
        sums = self._add_node("MatMulInteger", [f"regions_{total_stride}", rows], f"{name}.sums")
        self.region_sum_names.append(sums)

    def _add_quantization_constants(self, name: str) -> list[str]:
        scale, zero_point = self.quantization_parameters[name]
        return [
            self._add_initializer(scale, np.float32),
            self._add_initializer(zero_point, np.uint8),
        ]

    def _add_initializer(self, value: Any, dtype: type) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def _add_node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def build_quantized_graph(
    weights: StateDict, statistics: ActivationStatistics, block_count: int
) -> bytes:
    """Quantize ResNet-50's stem and first `block_count` blocks, and return the serialized model."""
    builder = QuantizedGraphBuilder(weights, statistics)
    activation_name = builder.add_stem()
    for stage_index, block_index in STAGE_BLOCK_INDICES[:block_count]:
        activation_name = builder.add_bottleneck_block(activation_name, stage_index, block_index)
    return builder.serialize_model()


def _quantize_convolution(
    kernel: FloatArray, bias: FloatArray, input_step: float, input_means: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Quantize a convolution symmetrically per output channel, with bias correction.

    Args:
        kernel: The weights, of shape (output_channels, input_channels, height, width).
        bias: The bias, of shape (output_channels,).
        input_step: The quantization step of the input.
        input_means: The mean of each input channel. The bias is corrected by the mean error that
            rounding the kernel causes.

    Returns:
        The rounded kernel, each output channel's quantization step, and the rounded bias.
    """
    # A nearly dead channel gets a coarser step, so that its bias still fits in 32 bits.
    weight_steps = np.maximum(
        np.abs(kernel).max(axis=(1, 2, 3)) / MAX_QUANTIZED_WEIGHT,
        (abs(bias) + 1) / input_step / MAX_QUANTIZED_BIAS,
    )
    quantized_kernel = _round_preserving_sums(kernel / weight_steps[:, None, None, None])
    rounding_errors = kernel - quantized_kernel * weight_steps[:, None, None, None]
    corrected_bias = bias + rounding_errors.sum(axis=(2, 3)) @ input_means
    return quantized_kernel, weight_steps, np.rint(corrected_bias / weight_steps / input_step)


def _round_preserving_sums(kernel: FloatArray) -> FloatArray:
    """Round each spatial filter by the largest remainder method, which preserves its rounded sum.

    An edge filter sums to zero, and would otherwise become sensitive to brightness.
    """
    filters = kernel.reshape(-1, kernel.shape[2] * kernel.shape[3])
    floors = np.floor(filters)
    remainder_ranks = np.argsort(np.argsort(floors - filters, axis=1, kind="stable"), axis=1)
    is_rounded_up = remainder_ranks < np.rint((filters - floors).sum(axis=1, keepdims=True))
    return np.reshape(floors + is_rounded_up, kernel.shape)
