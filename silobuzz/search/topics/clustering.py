"""Average-linkage clustering, by the nearest-neighbour chain algorithm in quadratic time."""

import numpy as np

from silobuzz.models.vectors import Floats


def find_clusters(similarities: Floats, similarity_min: float) -> list[list[int]]:
    """Merge rows while the mean of `similarities` between two clusters is `similarity_min` or more.

    Return the sorted indices of each cluster. A pair at minus infinity is never in one cluster.
    """
    between = np.minimum(similarities, similarities.T)  # Rounding must not break the symmetry.
    np.fill_diagonal(between, -np.inf)
    active = {index: [index] for index in range(len(between))}
    complete: list[list[int]] = []
    chain: list[int] = []
    while active:
        chain = chain or [next(iter(active))]
        last = chain[-1]
        nearest = int(between[last].argmax())
        if between[last, nearest] < similarity_min:
            complete.append(sorted(active.pop(chain.pop())))
            between[:, last] = -np.inf
        elif len(chain) > 1 and between[last, chain[-2]] >= between[last, nearest]:
            other, chain = chain[-2], chain[:-2]
            share = np.float32(len(active[last]) / (len(active[last]) + len(active[other])))
            merged = share * between[last] + (1 - share) * between[other]
            between[other] = between[:, other] = merged
            between[:, last] = -np.inf
            active[other] += active.pop(last)
        elif nearest in chain:  # Rounding made a merged cluster nearer than either of its parts.
            chain = chain[: chain.index(nearest) + 1]
        else:
            chain.append(nearest)
    return sorted(complete)
