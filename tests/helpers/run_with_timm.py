"""A script that runs with timm on the import path.

`python run_with_timm.py DIRECTORY` saves a tiny timm model. With more arguments, it runs modeltell.

`make test` installs timm and torchvision outside the other tests' import path, because
torchvision's compiled operators do not load with every build of PyTorch. No method uses those
operators, so their registration is replaced with an empty module.
"""

import sys
from pathlib import Path
from types import ModuleType

sys.path.append(str(Path(sys.prefix, "timm")))
sys.modules["torchvision._meta_registrations"] = ModuleType("skipped")

if len(sys.argv) == 2:
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model("test_resnet")
    timm.models._hub.save_for_hf(model, sys.argv[1], safe_serialization=True)
else:
    from modeltell.cli.main import main

    main()
