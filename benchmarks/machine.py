"""Say where a benchmark ran."""

import platform

import joblib
import torch


def cpu_name() -> str:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{cpu} ({torch.backends.cpu.get_cpu_capability()}), {joblib.cpu_count()} cores"
