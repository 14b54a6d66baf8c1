"""How often and how fast a template is found, beside its peers: `python tests/benchmarks/flat_race.py`."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import cv2
import flat_peers as peers
import numpy as np
from flat_cases import DAMAGES, RIGID, SPACE, cpu_time, draw_case


def race(method, cases, space):
    """Each case's miss in pixels, and milliseconds to prepare and to search."""
    rows = []
    for case in cases:
        search, preparing = cpu_time(method, case.template, space)
        matrix, searching = cpu_time(search, case.scene)
        rows.append((case.miss(matrix), 1e3 * preparing, 1e3 * searching))
    return np.transpose(rows)


def clean(title, space, counts, rng):
    cases = [draw_case(rng, space) for _ in range(max(counts.values()))]
    print(f"\n| {title} | Cases | Found | Preparing, ms | Search, ms |\n|---|--:|--:|--:|--:|")
    for method, count in counts.items():
        misses, preparing, searching = race(method, cases[:count], space)
        print(
            f"| {method.__name__} | {count} | {np.mean(misses < 1):.1%} |",
            f"{preparing.mean():.0f} | {searching.mean():.1f} |",
            flush=True,
        )


def damaged(rng):
    print("\n| Damage | Found | ms | SIFT: found | ms |\n|---|--:|--:|--:|--:|")
    for damage in DAMAGES:
        cases = [draw_case(rng, SPACE, damage) for _ in range(40)]
        limits = np.array([0.05 * case.side for case in cases])
        results = (race(method, cases, SPACE) for method in (peers.ours, peers.sift))
        print(
            f"| {damage.__name__} |",
            *(f"{np.mean(miss < limits):.0%} | {ms.mean():.0f} |" for miss, _, ms in results),
            flush=True,
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    race(peers.ours, [draw_case(rng)], SPACE)  # loads the kernels
    affine = {
        peers.ours: 200,
        peers.ours_without_a_count: 100,
        peers.sift: 100,
        peers.asift: 50,
        peers.sweep: 20,
        peers.annealing: 10,
    }
    clean("Affine", SPACE, affine, rng)
    clean("Rigid", RIGID, {peers.ours: 100, peers.sift: 50, peers.sweep: 100}, rng)
    damaged(rng)
