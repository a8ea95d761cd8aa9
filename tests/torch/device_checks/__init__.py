"""What must hold on any accelerator. CUDA and the simulated device run these same checks."""

from tests.torch.device_checks import batches, results, training
from tests.torch.device_checks.harness import Device

__all__ = ["CHECKS", "Device"]

#: Each takes a `Device`.
CHECKS = {**training.CHECKS, **batches.CHECKS, **results.CHECKS}
