"""Using what this machine has: a GPU, bfloat16, and the faster memory layout."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    """Only where the processor computes in it. Emulated, it is several times slower."""

    @classmethod
    def find(cls) -> Self:
        if torch.cuda.is_available():
            return cls(
                torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False)
            )
        return cls(torch.device("cpu"), torch.cpu._is_avx512_bf16_supported())

    def place(self, network: nn.Module) -> nn.Module:
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)
