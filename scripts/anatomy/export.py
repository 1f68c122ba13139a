"""Turn trained weights into the file that voxopf ships: ``python export.py WEIGHTS.npz OUT.onnx``.

The file holds the weights as float16 under their own names, so ``train.py --resume`` takes it too.
"""

import io
import sys

import onnx
import torch
from network import UNet
from onnx import helper, numpy_helper


def main(weights, target):
    buffer, axes = io.BytesIO(), {"scan": {2: "x", 3: "y", 4: "z"}}
    torch.onnx.export(
        UNet().load(weights),
        torch.zeros(1, 1, 16, 16, 16),
        buffer,
        input_names=["scan"],
        output_names=["logits"],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load_from_string(buffer.getvalue())
    names = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        node.input[:] = [f"{name}.32" if name in names else name for name in node.input]
    for tensor in model.graph.initializer:
        halved = numpy_helper.to_array(tensor).astype("f2")
        tensor.CopyFrom(numpy_helper.from_array(halved, tensor.name))
        cast = helper.make_node(
            "Cast", [tensor.name], [f"{tensor.name}.32"], to=onnx.TensorProto.FLOAT
        )
        model.graph.node.insert(0, cast)
    onnx.checker.check_model(model)
    onnx.save(model, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
