"""Running ONNX graphs."""

from functools import lru_cache

import onnxruntime


@lru_cache(maxsize=6)
def session(network: bytes) -> onnxruntime.InferenceSession:
    """Threads may share one."""
    options = onnxruntime.SessionOptions()
    # The networks are small: cores gain more from a recording each than from sharing one.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
