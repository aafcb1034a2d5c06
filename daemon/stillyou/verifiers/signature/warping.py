"""Dynamic time warping in numpy alone. The libraries for it need a compiler on ARM, or are a hundred times slower."""

import numpy as np

from stillyou.verifiers.answers import Array


def warping_path(a: Array, b: Array) -> list[tuple[int, int]]:
    """The pairs of rows, in order, that align the two with the least sum of squared distances."""
    cost = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    total = np.full((len(a) + 1, len(b) + 1), np.inf)
    total[0, 0] = 0
    # A path enters a row from above and then runs along it. With running sums, the best entry is a running minimum.
    along = cost.cumsum(1)
    for diagonal, above, row, so_far, before in zip(
        total[:-1, :-1], total[:-1, 1:], total[1:, 1:], along, along - cost, strict=True
    ):
        np.add(so_far, np.minimum.accumulate(np.minimum(diagonal, above) - before), out=row)
    (i, j), path = cost.shape, []
    while i and j:
        i, j = i - 1, j - 1
        path.append((i, j))
        both, only_a, only_b = total.item(i, j), total.item(i, j + 1), total.item(i + 1, j)
        if both > only_a or both > only_b:
            i, j = (i + 1, j) if only_b <= only_a else (i, j + 1)
    return path[::-1]
