"""Which machine code a processor can run: its own, or that of a level which many processors share."""

from collections.abc import Iterator

from llvmlite.binding import get_host_cpu_features

Processor = tuple[str, str, str]  # as numba describes it: the system, the processor's name and its features

# What each level of the x86-64 standard adds to the one before.
LEVELS = {
    "x86-64-v2": ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"),
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "x86-64-v4": ("avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"),
}


def processors_like(own: Processor) -> Iterator[Processor]:
    """This processor, and then the levels that it has, the fastest first. One that was set by name has no others."""
    yield own
    system, _, features = own
    if features:
        yield from ((system, level, "") for level in reversed(levels_with(features)))


def levels_with(features: str | None = None) -> list[str]:
    """The levels of a processor with these features, or else of this one."""
    present, levels = (features or get_host_cpu_features().flatten()).split(","), list[str]()
    for level, added in LEVELS.items():
        if not all(f"+{feature}" in present for feature in added):
            break
        levels.append(level)
    return levels


def environment_for(level: str) -> dict[str, str]:
    """What makes a process compile for this level."""
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}
