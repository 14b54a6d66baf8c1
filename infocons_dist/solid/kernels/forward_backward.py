"""The forward-backward algorithm, for assignments that depend on that of the previous observed feature.

The states are the model's features and clutter. When consecutive observed features are both assigned to the model, the
second one's ratio is multiplied by the affinity of their model features. With n model features and m observed ones,
that takes O(n^2 m) at most.
"""

import math

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import kernel, reads, writes


@kernel(reads("i8"), reads("i8"), reads("f8"), reads("f8", 2), writes("f8"), writes("f8"), writes("f8"))
def forward_backward(
    starts: Indices,
    model_indices: Indices,
    ratios: Doubles,
    affinities: Doubles,
    forward: Doubles,
    backward: Doubles,
    scales: Doubles,
) -> float:
    """The log of the sum over all assignments. A correspondence's responsibility is then `forward * backward`.

    Observed feature k has the correspondences from starts[k] to starts[k + 1]. The logs of `scales` add up to the
    result.
    """
    total, after_clutter = 0.0, 1.0
    for k in range(len(scales)):
        scales[k] = 1
        for now in range(starts[k], starts[k + 1]):
            arriving = after_clutter
            for before in range(starts[max(k - 1, 0)], starts[k]):
                arriving += forward[before] * affinities[model_indices[before], model_indices[now]]
            forward[now] = ratios[now] * arriving
            scales[k] += forward[now]
        for now in range(starts[k], starts[k + 1]):
            forward[now] /= scales[k]
        total, after_clutter = total + math.log(scales[k]), 1 / scales[k]
    for now in range(len(backward)):
        backward[now] = 1
    from_clutter = 1.0
    for k in range(len(scales) - 1, 0, -1):
        for before in range(starts[k - 1], starts[k]):
            leaving = from_clutter
            for now in range(starts[k], starts[k + 1]):
                leaving += affinities[model_indices[before], model_indices[now]] * ratios[now] * backward[now]
            backward[before] = leaving / scales[k]
        for now in range(starts[k], starts[k + 1]):
            from_clutter += ratios[now] * backward[now]
        from_clutter /= scales[k]
    return total
