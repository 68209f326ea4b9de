"""Tests of the quantized ResNet-50 graph."""

import numpy as np
import onnx
import pytest

from modeltell.encoders.resnet.feature_extractor import RESNET_MODEL_NAME, ResNetFeatureExtractor
from modeltell.encoders.resnet.onnx_builder import PIXEL_MEAN, PIXEL_STD
from tests.helpers.synthetic_corpora import make_image

BLOCK_COUNT = 7
LAST_BLOCK_CHANNEL_COUNT = 512


def compute_float_quadrant_means(image):
    """Return the float model's last-block means on a 128-pixel image, of shape (4, 512)."""
    import torch
    from transformers import ResNetModel

    pixels = torch.tensor((np.asarray(image) - PIXEL_MEAN) / PIXEL_STD).float()
    model = ResNetModel.from_pretrained(RESNET_MODEL_NAME).eval()
    with torch.no_grad():
        outputs = model(pixels.permute(2, 0, 1)[None], output_hidden_states=True)
    quadrants = outputs.hidden_states[2][0].reshape(LAST_BLOCK_CHANNEL_COUNT, 2, 8, 2, 8)
    return quadrants.mean(dim=(2, 4)).reshape(LAST_BLOCK_CHANNEL_COUNT, 4).T.numpy()


@pytest.mark.torch
def test_quantized_features_match_float_model():
    image = make_image("alpha", 0, image_size=128)
    expected_means = compute_float_quadrant_means(image)
    extractor = ResNetFeatureExtractor(None, BLOCK_COUNT, device="cpu")
    features = extractor.extract_quadrant_features([image])[0]
    actual_means = features[:, -LAST_BLOCK_CHANNEL_COUNT:] ** 2
    # Each channel has its own scale, so check that its ratio is constant across the quadrants.
    is_active = expected_means.min(axis=0) > 0.05
    ratios = actual_means[:, is_active] / expected_means[:, is_active]
    assert is_active.sum() > 100
    assert np.median(ratios.std(axis=0) / ratios.mean(axis=0)) < 0.04


def test_sum_of_two_quantized_products_fits_int16():
    extractor = ResNetFeatureExtractor(None, BLOCK_COUNT, device="cpu")
    graph = onnx.load_from_string(extractor.load_onnx_graph()).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    kernels = [constants[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    max_weight = max(abs(kernel.astype(int)).max() for kernel in kernels)
    assert 2 * 255 * max_weight < 2**15
