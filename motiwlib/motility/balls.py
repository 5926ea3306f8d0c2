"""Cover a trajectory with balls of consecutive points: the ball number and the track entropy.

The uncovered point whose ball holds the longest consecutive run of uncovered points wins, the earliest on
ties, and that run becomes covered. Sets of points are bit masks, 64 points to a word.
"""

import math

import numpy as np

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import fast_kernel, kernel

Bits = Integers

# Multiplying this de Bruijn sequence by a single bit leaves a different number in the top six bits for each.
DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_NUMBER = np.argsort([(DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)])


@kernel
def trailing_zeros(bits: int) -> int:
    return _BIT_NUMBER[((bits & -bits) * DE_BRUIJN >> 58) & 63] if bits else 64


@fast_kernel
def mark_neighbours(points: Floats, n: int, small: float, large: float, inside: Bits) -> None:
    """Set bit j of `inside[ball, i]` where point j lies within that ball's radius of point i."""
    # The margin keeps gridded positions, which lie exactly on the radius, unchanged by rotation.
    small_squared, large_squared = (small * (1 + 1e-9)) ** 2, (large * (1 + 1e-9)) ** 2
    for word in range((n + 63) // 64):
        x, y, z = points[0, 64 * word :], points[1, 64 * word :], points[2, 64 * word :]
        for i in range(n):
            near = far = np.int64(0)
            for j in range(min(64, n - 64 * word)):
                squared = (x[j] - points[0, i]) ** 2 + (y[j] - points[1, i]) ** 2 + (z[j] - points[2, i]) ** 2
                near |= np.int64(squared <= small_squared) << j
                far |= np.int64(squared <= large_squared) << j
            inside[0, i, word], inside[1, i, word] = near, far


@kernel
def _longest_run(inside: Bits, centre: int, uncovered: Bits, words: int) -> tuple[int, int]:
    """Length and start of the first longest run of uncovered points in a ball."""
    best, best_start, start, end = 0, 0, 0, -1
    for word in range(words):
        bits = inside[centre, word] & uncovered[word]
        while bits:
            low = trailing_zeros(bits)
            # Adding its lowest bit clears a run and sets the bit just above it.
            carried = bits + (bits & -bits)
            if 64 * word + low != end:
                start = 64 * word + low
            end = 64 * word + trailing_zeros(carried)
            bits &= carried
            if end - start > best:
                best, best_start = end - start, start
    return best, best_start


@kernel
def cover(inside: Bits, n: int, uncovered: Bits, bound: Bits) -> tuple[float, float]:
    """The ball number, balls / sqrt(T), and the entropy, -sum (n/T) ln(n/T) / ln T.

    `bound` is left with -1 - centre for each point of a ball, and 1 for a point that is a ball by itself.
    """
    words = (n + 63) // 64
    for word in range(words):
        uncovered[word] = -1
    level = 0
    for centre in range(n):
        bound[centre] = _longest_run(inside, centre, uncovered, words)[0]
        level = max(level, bound[centre])
    # Runs only shrink, so an old length is an upper bound, and is checked only when it could win.
    balls, left, size_log_size = 0, n, 0.0
    while level > 1 and left:
        next_level = 0
        for centre in range(n):
            while bound[centre] == level:
                bound[centre], start = _longest_run(inside, centre, uncovered, words)
                if bound[centre] == level:
                    for point in range(start, start + level):
                        uncovered[point >> 6] &= ~(1 << (point & 63))
                        bound[point] = -1 - centre
                    balls, left = balls + 1, left - level
                    size_log_size += level * math.log(level)
            next_level = max(next_level, bound[centre])
        level = next_level
    return (balls + left) / math.sqrt(n), max(0.0, 1 - size_log_size / (n * math.log(n)))


def ball_centres(path: Floats, radius: float) -> Floats:
    """The centre of each ball that covers one track, for drawing."""
    n, words = len(path), (len(path) + 63) // 64
    points, inside, bound = np.zeros((3, n)), np.empty((2, n, words), np.int64), np.empty(n, np.int64)
    points[: path.shape[1]] = path.T
    mark_neighbours(points, n, radius, radius, inside)
    cover(inside[0], n, np.empty(words, np.int64), bound)
    firsts = np.flatnonzero((bound > 0) | (np.diff(bound, prepend=0) != 0))
    return path[np.where(bound[firsts] > 0, firsts, -1 - bound[firsts])]
