"""The processor that a benchmark runs on."""

import pathlib

_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_tile")
_CPU_INFO = pathlib.Path("/proc/cpuinfo")


def features() -> list[str]:
    """Returns those of its instruction sets that decide which kernels run."""
    flags = _CPU_INFO.read_text().split()
    return [flag for flag in _FEATURES if flag in flags]


def processor() -> str:
    """Returns its name, for the head of a table."""
    about = _CPU_INFO.read_text()
    name, family = (
        about.partition(field)[2].partition("\n")[0].strip(":\t ")
        for field in ("model name", "cpu family")
    )
    return f"{name}, family {family} ({', '.join(features())})"
