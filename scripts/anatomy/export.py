"""Turn trained weights into what voxopf ships: ``python export.py WEIGHTS FOLDER``.

This writes ``network.UNet`` again, in the form that ONNX Runtime runs fastest:

- Its 2-D convolutions are twice as fast as its 3-D ones, so maps are (x, channels, y, z), and x is
  the batch.
- Along x, Winograd's F(4, 3) makes four planes from six mixtures of planes, each convolved once.
  That halves the multiplications, and changes nothing but the rounding.
- The network goes in parts, so that its three finest levels can be run in slabs of four planes.

The files hold the weights as float16 under their own names, so ``train.py --resume`` takes them.
"""

import inspect
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# From Lavin and Gray, Fast algorithms for convolutional neural networks (2016).
_MIX_PLANES = np.float32(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_MIX_TAPS = (
    np.float32([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_UNMIX = np.float32(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_BIAS_SHARES = np.float32([[0], [1], [0], [0], [0], [0]])
"""The second mixture goes into all four planes once."""
_LANES = 16
"""The fast convolution takes only multiples of this many channels."""


def read_weights(path):
    """From the trainer's .npz, or a folder of exported parts."""
    if not Path(path).is_dir():
        return dict(np.load(path))
    tensors = (t for file in Path(path).glob("*.onnx") for t in onnx.load(file).graph.initializer)
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


class Graph:
    """Collects nodes. A value is its name; lists and numbers become constants."""

    def __init__(self, weights):
        self.weights, self.nodes, self.used = weights, [], {}

    def op(self, kind, *inputs, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def weight(self, name):
        """Widened to float32. ONNX Runtime does that, and all that follows from it, on loading."""
        self.used[name] = numpy_helper.from_array(self.weights[name].astype(np.float16), name)
        return self.op("Cast", name, to=TensorProto.FLOAT)

    def shape(self, name):
        return self.weights[f"{name}.weight"].shape

    def reshaped(self, values, planes, channels, like):
        """To (planes, channels, y, z), where y and z are those of other maps."""
        plane = self.op("Shape", like, start=2)
        return self.op("Reshape", values, self.op("Concat", [planes, channels], plane, axis=0))

    def convolved(self, slab, name, mix=_MIX_PLANES):
        """3 x 3 x 3. Six planes give four, whose channels are filled up to ``_LANES``."""
        outputs, inputs, *_ = self.shape(name)
        spare = -outputs % _LANES
        kernel = self.op("Pad", self.weight(f"{name}.weight"), [0] * 5 + [spare, 0, 0, 0, 0])
        taps = self.op("Reshape", self.op("Transpose", kernel, perm=[2, 0, 1, 3, 4]), [3, -1])
        bias = self.op("Reshape", self.op("Pad", self.weight(f"{name}.bias"), [0, spare]), [1, -1])
        mixed = self.op(
            "Conv",
            self.reshaped(self.op("MatMul", mix, self.op("Flatten", slab)), 1, 6 * inputs, slab),
            self.op("Reshape", self.op("MatMul", _MIX_TAPS, taps), [-1, inputs, 3, 3]),
            self.op("Reshape", self.op("Mul", _BIAS_SHARES, bias), [-1]),
            pads=[1] * 4,
            group=6,
        )
        fours = self.op("MatMul", _UNMIX, self.op("Reshape", mixed, [6, -1]))
        return self.reshaped(fours, 4, outputs + spare, slab)

    def block(self, maps, name):
        """Two 3-D convolutions on whole maps. For the smallest levels, where mixing the many
        weights would take longer than it saves."""

        def convolved(volume, half):
            weights = (self.weight(f"{name}.{half}.{kind}") for kind in ("weight", "bias"))
            return self.op("Conv", volume, *weights, pads=[1] * 6)

        volume = self.op("Unsqueeze", self.op("Transpose", maps, perm=[1, 0, 2, 3]), [0])
        change = convolved(self.op("Relu", convolved(volume, "first")), "second")
        volume = self.op("Relu", self.op("Add", volume, change))
        return self.op("Transpose", self.op("Squeeze", volume, [0]), perm=[1, 0, 2, 3])

    def down(self, maps, name):
        """Two planes count as one with twice the channels."""
        coarse, fine, *_ = self.shape(name)
        kernel = self.op("Transpose", self.weight(f"{name}.weight"), perm=[0, 2, 1, 3, 4])
        return self.op(
            "Conv",
            self.op("Reshape", maps, [-1, 2 * fine, 0, 0]),
            self.op("Reshape", kernel, [coarse, 2 * fine, 2, 2]),
            self.weight(f"{name}.bias"),
            strides=[2, 2],
        )

    def up(self, maps, name, skip):
        """Each cell becomes eight, and the ``skip`` is added."""
        coarse, fine, *_ = self.shape(name)
        kernel = self.op("Transpose", self.weight(f"{name}.weight"), perm=[3, 4, 2, 1, 0])
        eight = self.op(
            "Conv",
            maps,
            self.op("Reshape", kernel, [8 * fine, coarse, 1, 1]),
            self.op("Tile", self.weight(f"{name}.bias"), [8]),
        )
        spread = self.op("Reshape", self.op("DepthToSpace", eight, blocksize=2), [-1, fine, 0, 0])
        return self.op("Relu", self.op("Add", spread, skip))


def entry(graph, scan, within):
    """From eight planes of the scan to features at 2 mm and at 4 mm.

    ``within`` is 1 for those of the inner six planes that lie in the image, and 0 for the others.
    """
    threes = graph.op("Gather", graph.op("Squeeze", scan, [1]), np.c_[:6] + np.arange(3))
    kernel = graph.op("Squeeze", graph.weight("stem.weight"), [1])
    stem = graph.op("Conv", threes, kernel, graph.weight("stem.bias"), pads=[1] * 4)
    mix = graph.op("Mul", _MIX_PLANES, within)
    fine = graph.op("Relu", graph.convolved(graph.op("Relu", stem), "entry", mix))
    return [fine, graph.down(fine, "down.0")]


def first_half(graph, maps, *, name):
    return [graph.op("Relu", graph.convolved(maps, f"{name}.first"))]


def second_half(graph, maps, skip, *, name, down=None):
    """Ends a residual block. On the way ``down``, also gives the next level's maps."""
    maps = graph.op("Relu", graph.op("Add", graph.convolved(maps, f"{name}.second"), skip))
    return [maps, graph.down(maps, down)] if down else [maps]


def bottom(graph, maps):
    """All that happens at 16 mm and coarser, on the whole image."""
    skip = graph.block(maps, "encode.2")
    lowest = graph.block(graph.block(graph.down(skip, "down.3"), "encode.3"), "decode.3")
    return [graph.block(graph.up(lowest, "up.3", skip), "decode.2")]


def rise(graph, maps, skip, *, name):
    return [graph.up(maps, name, skip)]


def head(graph, maps):
    """The logits."""
    features = graph.op("Relu", graph.convolved(maps, "exit"))
    spare = -graph.shape("exit")[0] % _LANES
    kernel = graph.op("Squeeze", graph.weight("head.weight"), [2])
    kernel = graph.op("Pad", kernel, [0] * 5 + [spare, 0, 0])
    return [graph.op("Conv", features, kernel, graph.weight("head.bias"))]


PARTS = {"entry": entry, "bottom": bottom, "head": head}
for n in (0, 1):
    for way, down in (("encode", f"down.{n + 1}"), ("decode", None)):
        PARTS[f"{way}{n}a"] = partial(first_half, name=f"{way}.{n}")
        PARTS[f"{way}{n}b"] = partial(second_half, name=f"{way}.{n}", down=down)
PARTS |= {f"rise{n}": partial(rise, name=f"up.{n}") for n in (0, 1, 2)}


def model(name, weights):
    """A part's inputs are its function's positional parameters."""
    graph, inputs = Graph(weights), inspect.getfullargspec(PARTS[name]).args[1:]
    outputs = PARTS[name](graph, *inputs)
    declared = (
        [helper.make_tensor_value_info(value, TensorProto.FLOAT, None) for value in values]
        for values in (inputs, outputs)
    )
    made = helper.make_graph(graph.nodes, name, *declared, [*graph.used.values()])
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    from materials import CLASSES, LOGIT_SHIFTS

    trained, folder = read_weights(sys.argv[1]), Path(sys.argv[2])
    for name in PARTS:
        onnx.save(model(name, trained), folder / f"{name}.onnx")
    widths = [trained[f"down.{level}.weight"].shape[1] for level in range(4)]
    classes = CLASSES[: len(trained["head.bias"]) - 1]  # Earlier weights lack the later classes.
    card = {"classes": classes, "logit_shifts": LOGIT_SHIFTS, "widths": widths}
    (folder / "network.json").write_text(json.dumps(card, indent=2) + "\n")
