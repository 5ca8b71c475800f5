"""The rig must be loaded before torch is used, so its cases get their own process."""

import sys
from pathlib import Path

import torch
from support import needs, run


def test_xpu_tensors_launch_on_pytorchs_current_queue():
    if not torch.xpu.is_available():
        needs("TCH_XPU_TEST_RIG", "XPU device: no GPU, and no rig")
    cases = Path(__file__).with_name("xpu_cases.py")
    assert " passed" in run(sys.executable, "-m", "pytest", "-qn0", cases).stdout
