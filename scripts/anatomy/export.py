"""Turn trained weights into what voxopf ships: ``python export.py WEIGHTS.npz FOLDER``.

The network goes in three parts, so that its finest level can be run slab by slab. The files hold
the weights as float16 under their own names, so ``train.py --resume`` takes the folder too.
"""

import io
import sys
from pathlib import Path

import onnx
import torch
from network import WIDTHS, UNet
from onnx import helper, numpy_helper

FINE, COARSE = torch.zeros(1, WIDTHS[0], 16, 16, 16), torch.zeros(1, WIDTHS[1], 8, 8, 8)
INPUTS = {
    "first": {"scan": FINE[:, :1]},
    "middle": {"coarse": COARSE},
    "last": {"skip": FINE, "coarse": COARSE},
}


def exported(net, part):
    buffer, inputs = io.BytesIO(), INPUTS[part]
    net.forward = getattr(net, part)
    torch.onnx.export(
        net,
        tuple(inputs.values()),
        buffer,
        input_names=list(inputs),
        dynamic_axes={name: {axis: f"{name}{axis}" for axis in (2, 3, 4)} for name in inputs},
        opset_version=17,
        dynamo=False,
    )
    return onnx.load_from_string(buffer.getvalue())


def halved(model):
    """Store the weights as float16, and widen them on loading."""
    names = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        node.input[:] = [f"{name}.32" if name in names else name for name in node.input]
    for tensor in model.graph.initializer:
        name = tensor.name
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f2"), name))
        cast = helper.make_node("Cast", [name], [f"{name}.32"], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, cast)
    onnx.checker.check_model(model)
    return model


if __name__ == "__main__":
    weights, folder = sys.argv[1:]
    for part in INPUTS:
        onnx.save(halved(exported(UNet().load(weights), part)), Path(folder) / f"{part}.onnx")
