"""Times rivals side by side: their rounds alternate, so a noisy spell slows both."""

import time
from collections.abc import Callable
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"


def best_seconds(*rivals: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each rival's fastest round."""
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for index, rival in enumerate(rivals):
            start = time.perf_counter()
            rival()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def report(work: str, ours: float, peer: float, unit: str, target: float | None = None) -> None:
    verdict = (
        "" if target is None else f"  (target {target:.3g}x: {'met' if peer / ours >= target else 'MISSED'})"
    )
    print(
        f"{work:<56} {ours:10.3f} {unit:<3} peer {peer:10.3f} {unit:<3} {peer / ours:7.2f}x{verdict}",
        flush=True,
    )
