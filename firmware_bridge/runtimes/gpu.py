"""The few CUDA driver calls that TensorRT needs, so that a device installs nothing for them."""

import ctypes

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import RigError

_DEVICE_MAP = 0x02  # CU_MEMHOSTALLOC_DEVICEMAP


class Gpu:
    """The first GPU, with one stream. What it allocates lasts as long as the process."""

    def __init__(self) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise RigError(
                "TensorRT needs an NVIDIA GPU, and no CUDA driver is installed"
            ) from None
        device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        context, self._stream = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        self._call("cuDeviceGetName", name, len(name), device)
        # TensorRT uses the primary context, and addresses are only good within a context.
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)
        self._call("cuStreamCreate", ctypes.byref(self._stream), 0)
        self.name = name.value.decode()
        self.stream = self._stream.value or 0

    def shared_array(self, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], int]:
        """Zeros that both processors can reach, and their address on the GPU.

        A Jetson has one memory for both, and a policy's tensors are too small to repay a copy.
        """
        count = int(np.prod(shape))
        host, address = ctypes.c_void_p(), ctypes.c_uint64()
        size = ctypes.c_size_t(4 * max(count, 1))
        self._call("cuMemHostAlloc", ctypes.byref(host), size, _DEVICE_MAP)
        self._call("cuMemHostGetDevicePointer_v2", ctypes.byref(address), host, 0)
        memory = (ctypes.c_float * count).from_address(host.value or 0)
        array = np.frombuffer(memoryview(memory), np.float32).reshape(shape)
        array[...] = 0
        return array, address.value

    def wait(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._driver, function)(*arguments)
        if status:
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(status, ctypes.byref(text))
            reason = (text.value or b"unknown error").decode()
            raise RigError(f"CUDA failed in {function}: {reason}")
