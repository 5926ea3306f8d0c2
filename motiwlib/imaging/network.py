"""A small U-Net that says, for each pixel, whether it is in a nucleus and which way the centre lies.

Maps are (y, x, channel) with a border of zeros one pixel wide. `training/segmentation.py` holds the same
layers in PyTorch, and writes their weights as (y, x, input, output).
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

from motiwlib.compute import kernel
from motiwlib.movie import Image

WEIGHTS = Path(__file__).with_name("nuclei.npz")
STRIDE = 8  # The sides of the input are multiples of this.
SMALLEST = 48  # The least width of the input: six pixels at the coarsest level.
LANES = 16  # Each layer's outputs are a multiple of this.


@cache
def default_weights() -> dict[str, Image]:
    with np.load(WEIGHTS) as stored:
        return dict(stored)


def predict(inputs: Image, weights: Mapping[str, Image]) -> Image:
    """(y, x, 2) to (y, x, 4): the log odds of a nucleus, the flow along y and x, the log odds of a seam."""

    def layer(name: str, maps: Image, stride: int = 1, floor: float = 0.0) -> Image:
        return _convolve(maps, weights[f"{name}.weight"], weights[f"{name}.bias"], stride, floor)

    # Blocks of 2 x 2 pixels are folded into channels. Viewing a pair of pixels as one item speeds the copy.
    height, width = inputs.shape[0] // 2, inputs.shape[1] // 2
    folded = np.zeros((height + 2, width + 2, 2), "V16")
    folded[1:-1, 1:-1] = inputs.reshape(height, 2, -1).view("V16").transpose(0, 2, 1)
    fine = layer("fine2", layer("fine1", folded.view(np.float32)))
    middle = layer("middle1", fine, 2)
    _add_enlarged(middle, layer("coarse2", layer("coarse1", middle, 2)))
    _add_enlarged(fine, layer("narrow", layer("middle2", middle), floor=-np.inf))
    outputs = layer("head", layer("fine3", fine), floor=-np.inf).view("V32")[1:-1, 1:-1]
    return outputs.transpose(0, 2, 1).copy().view(np.float32).reshape(2 * height, 2 * width, 4)


# numba does not keep a block of sums in vector registers by itself. With the three operations below, on 16
# numbers at once, the convolution runs near the processor's peak, and LLVM maps them to any processor.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    """Sixteen float32 values."""


_lanes = _Lanes("Lanes")
_intrinsic: Any = intrinsic  # Its declared type does not describe calls from a kernel.
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 16]"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp), build


@_intrinsic
def _add_product(_: Any, total: Any, factors: Any, number: Any) -> Any:
    """total + factors * number"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [arguments[1], _repeat(builder, arguments[2]), arguments[0]])

    return _lanes(_lanes, _lanes, types.float32), build


@_intrinsic
def _store(_: Any, array: Any, index: Any, values: Any, floor: Any) -> Any:
    """array[index : index + 16] = maximum(values, floor)"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value, least = arguments[2], _repeat(builder, arguments[3])
        larger = builder.select(builder.fcmp_ordered(">", value, least), value, least)
        builder.store(larger, _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _lanes, types.float32), build


@kernel
def _convolve(maps: Image, weight: Image, bias: Image, stride: int, floor: float) -> Image:
    """A 3 x 3 or 1 x 1 convolution, cut off below `floor`. Six pixels by 16 outputs are summed at a time."""
    _, full_width, inputs = maps.shape
    height, width = (len(maps) - 2) // stride + 2, (full_width - 2) // stride + 2
    side, outputs = len(weight), len(bias)
    result = np.empty((height, width, outputs), np.float32)
    pixels, step = (maps.reshape(-1), np.uintp(stride * inputs))  # Unsigned indices are not checked for wrapping.
    for y in range(1, height - 1):
        for block in range(1, width - 1, 6):
            x = min(block, width - 7)
            for o in range(0, outputs, LANES):
                a = b = c = d = e = f = _load(bias, o)
                for row in range(side):
                    top, left = stride * (y - 1) + 1 - side // 2, stride * (x - 1) + 1 - side // 2
                    corner = ((top + row) * full_width + left) * inputs
                    for k in range(side * inputs):
                        w, i = _load(weight, (row * side * inputs + k) * outputs + o), np.uintp(corner + k)
                        a = _add_product(a, w, pixels[i])
                        b = _add_product(b, w, pixels[i + step])
                        c = _add_product(c, w, pixels[i + step + step])
                        d = _add_product(d, w, pixels[i + np.uintp(3) * step])
                        e = _add_product(e, w, pixels[i + np.uintp(4) * step])
                        f = _add_product(f, w, pixels[i + np.uintp(5) * step])
                for n, total in enumerate((a, b, c, d, e, f)):
                    _store(result, (y * width + x + n) * outputs + o, total, floor)
    for o in range(outputs):
        for y in range(height):
            result[y, 0, o] = result[y, width - 1, o] = 0
        for x in range(width):
            result[0, x, o] = result[height - 1, x, o] = 0
    return result


@kernel
def _add_enlarged(maps: Image, coarser: Image) -> None:
    height, width, channels = maps.shape
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            row, column = np.uintp((y + 1) // 2), np.uintp((x + 1) // 2)
            for c in range(channels):
                maps[y, x, c] += coarser[row, column, c]
