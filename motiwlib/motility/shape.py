"""The shape of a trajectory: its convex hull and its curvature."""

import math

from motiwlib.arrays import Floats
from motiwlib.compute import fast_kernel, kernel

WINDOW = 11


@kernel
def hull_area(points: Floats, n: int, work: Floats) -> float:
    """Area of the convex hull in the first two coordinates, by Andrew's monotone chain."""
    # Sorting by counting has no branch to mispredict, and the other features take n² steps anyway.
    for i in range(n):
        x, y, rank = points[0, i], points[1, i], 0
        for j in range(n):
            before = (points[1, j] < y) | ((points[1, j] == y) & (j < i))
            rank += (points[0, j] < x) | ((points[0, j] == x) & before)
        work[0, rank], work[1, rank] = x, y
    twice_area = 0.0
    for side in (1.0, -1.0):
        size = 0
        for i in range(n):
            x, y = work[0, i], side * work[1, i]
            while size >= 2:
                from_x, from_y = work[2, size - 2], work[3, size - 2]
                if (work[2, size - 1] - from_x) * (y - from_y) < (work[3, size - 1] - from_y) * (x - from_x):
                    break
                size -= 1
            work[2, size], work[3, size] = x, y
            size += 1
        for i in range(1, size):
            twice_area += (work[2, i] - work[2, i - 1]) * (work[3, i] + work[3, i - 1])
    # Rounding leaves a straight track a sliver of area, which would rank it above one along an axis.
    extent = (work[0, n - 1] - work[0, 0]) ** 2 + (work[1, n - 1] - work[1, 0]) ** 2
    return twice_area / 2 if twice_area > 1e-10 * extent else 0.0


@kernel
def _largest_eigenvalue(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> float:
    """Of a symmetric 3 x 3 matrix, in closed form."""
    if zz == 0:
        return (xx + yy) / 2 + math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    scale = math.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if scale == 0:
        return mean
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    return mean + 2 * scale * math.cos(math.acos(min(1.0, max(-1.0, determinant / (2 * scale**3)))) / 3)


@fast_kernel
def curvature(points: Floats, n: int) -> float:
    """Mean, over windows of 11 points, of the squared distances from the best line over the squared steps.

    A window in which the cell does not move counts as 0.
    """
    size, total = min(n, WINDOW), 0.0
    sx = sy = sz = xx = yy = zz = xy = xz = yz = steps = 0.0
    origin = still = 0
    for start in range(n - size + 1):
        # The sums slide with the window, and start afresh now and then so that rounding cannot build up.
        if start % 32 == 0:
            sx = sy = sz = xx = yy = zz = xy = xz = yz = steps = 0.0
            origin, still = start, 0
        fresh = start == origin
        for term in range(size if fresh else 2):
            leaves = not fresh and term == 0
            i = start + term if fresh else start - 1 if leaves else start + size - 1
            sign = -1.0 if leaves else 1.0
            x, y, z = (
                points[0, i] - points[0, origin],
                points[1, i] - points[1, origin],
                points[2, i] - points[2, origin],
            )
            sx, sy, sz = sx + sign * x, sy + sign * y, sz + sign * z
            xx, yy, zz = xx + sign * x * x, yy + sign * y * y, zz + sign * z * z
            xy, xz, yz = xy + sign * x * y, xz + sign * x * z, yz + sign * y * z
            other = i + 1 if leaves else max(i - 1, start)
            step = (points[0, i] - points[0, other]) ** 2 + (points[1, i] - points[1, other]) ** 2
            step += (points[2, i] - points[2, other]) ** 2
            steps += sign * step
            if not leaves:
                still = still + 1 if step == 0 else 0
        if still < size - 1 and steps > 0:
            cxx, cyy, czz = xx - sx * sx / size, yy - sy * sy / size, zz - sz * sz / size
            along = _largest_eigenvalue(cxx, cyy, czz, xy - sx * sy / size, xz - sx * sz / size, yz - sy * sz / size)
            total += (cxx + cyy + czz - along) / steps
    mean = total / (n - size + 1)
    return mean if mean > 1e-10 else 0.0
