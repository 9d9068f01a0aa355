"""The width of the vectors on the CPU that Numba compiles for."""

from llvmlite import binding
from numba import config


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    if features is None:
        features = "" if config.CPU_NAME else binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


LANES = 8 if _has_avx512() else 4
