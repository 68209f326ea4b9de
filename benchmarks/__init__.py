"""Accuracy, speed and memory benchmarks. Each module's docstring gives its command."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the baselines import ONNX Runtime directly
