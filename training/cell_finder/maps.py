"""What the network says of an image at the working scale."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime
from scipy import special

from training.cell_finder.contrast import Image

MODEL = Path(__file__).with_name("cells.onnx")
# `cells` is (7, y / 2, x / 2): a logit that peaks at each centre, the offset down and right to the centre,
# and the logits that each of four pixels is in a cell. `excess` is (10, y / 16, x / 16): logits of EXCESS_OCTAVES.
OUTPUTS = ("cells", "excess")
STRIDE = 16  # The input's sides are multiples of this.
OFFSET_UNIT = 4.0  # In working pixels.
EXCESS_OCTAVES = np.arange(-2, 2.6, 0.5)  # By how much the cells may be larger than suits the network.
_STRIP = 2_000_000  # Working pixels given to the network at a time, which bounds its memory.
_REACH = 6 * STRIDE  # How far the network sees.

Model = onnxruntime.InferenceSession


class Maps(NamedTuple):
    peak: Image  # (y / 2, x / 2), from 0 to 1.
    offset: Image  # (2, y / 2, x / 2): down and right to the centre, in working pixels.
    inside: Image  # (y, x): a logit, positive in cells.
    excess: Image  # (10, y / 16, x / 16): logits.


def load_model(path: Path = MODEL) -> Model:
    """It runs on the calling thread alone, and several threads may share it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return Model(path, options, providers=["CPUExecutionProvider"])


def run_network(model: Model, inputs: Image) -> Maps:
    """`inputs` is what `network_input` gives."""
    height, width = inputs.shape[1:]
    rows = max(_STRIP // width // _REACH, 4) * _REACH
    cell_strips, excess_strips = [], []
    for top in range(0, height, rows):
        above = min(top, _REACH)
        cells, excess = model.run(OUTPUTS, {"image": inputs[None, :, top - above : top + rows + _REACH]})
        cell_strips.append(cells[0, :, above // 2 : (above + rows) // 2])
        excess_strips.append(excess[0, :, above // STRIDE : (above + rows) // STRIDE])
    cells = np.concatenate(cell_strips, axis=1)
    inside = np.hstack([cv2.merge(list(cells[3:5])), cv2.merge(list(cells[5:7]))]).reshape(height, width)
    return Maps(special.expit(cells[0]), cells[1:3] * OFFSET_UNIT, inside, np.concatenate(excess_strips, axis=1))
