"""Running ONNX networks. The tiles already run side by side, so each run takes one thread."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from ..base.errors import IsostainError

# ONNX Runtime lists the providers that are installed. Of those, these run on a GPU and take any size of input.
GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider")


def open_session(network: Path | bytes, name: str) -> Any:
    """An ONNX Runtime session for a file or its content, on a GPU if a provider for one is installed."""
    if isinstance(network, bytes):
        return _session(network, 0, name)
    if not network.is_file():
        raise IsostainError(f"Cannot read {name}: there is no such file. Check the path.")
    return _session(network, network.stat().st_mtime_ns, name)


@lru_cache(maxsize=4)
def _session(network: Path | bytes, _changed: int, name: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # A memory plan is kept for each size of input, and patches have many sizes.
    options.enable_mem_pattern = False
    providers = [each for each in GPU_PROVIDERS if each in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(network, options, providers=[*providers, "CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise IsostainError(f"{name} is not an ONNX network that can be run. Export it again.") from error
