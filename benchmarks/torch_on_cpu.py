"""The modeltell CLI with the GPU's PyTorch backend forced onto the CPU.

`benchmarks.processors` uses it to check that backend on machines without a GPU.

Usage: python -m benchmarks.torch_on_cpu COMMAND [ARGUMENT...]
"""

from modeltell.cli.main import main
from modeltell.encoders import devices
from modeltell.encoders.resnet import feature_extractor as resnet

if __name__ == "__main__":
    devices.resolve_device = lambda device: "cpu:0"
    resnet.GPU_SWITCH_PIXEL_COUNT = 0
    main()
