"""The U-Net as one plain ONNX graph: the slow twin of its parts, and a stand-in for a later one."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from voxopf.anatomy import network


def shipped_weights():
    graphs = (onnx.load(path).graph for path in network.SHIPPED.glob("*.onnx"))
    return {t.name: numpy_helper.to_array(t).astype("f4") for g in graphs for t in g.initializer}


def save_plain(folder, weights, classes):
    nodes = []

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def layer(x, name, kind="Conv"):
        size = weights[f"{name}.weight"].shape[2]
        how = {"strides": [2] * 3} if size == 2 else {"pads": [size // 2] * 6}
        return op(kind, x, f"{name}.weight", f"{name}.bias", **how)

    def block(x, name):
        change = layer(op("Relu", layer(x, f"{name}.first")), f"{name}.second")
        return op("Relu", op("Add", x, change))

    x, skips = op("Sub", op("Add", "scan", "scan"), op("Constant", value_float=0.5)), []
    x = op("Relu", layer(op("Relu", layer(x, "stem")), "entry"))
    for level in range(4):
        skips.append(x)
        x = block(layer(x, f"down.{level}"), f"encode.{level}")
    for level in reversed(range(4)):
        x = layer(block(x, f"decode.{level}"), f"up.{level}", "ConvTranspose")
        x = op("Relu", op("Add", x, skips.pop()))
    logits = layer(op("Relu", layer(x, "exit")), "head")
    ends = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ("scan", logits))
    tensors = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "unet", *ends, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "network.onnx")
    card = {"classes": classes, "logit_shifts": network.current().logit_shifts}
    (folder / "network.json").write_text(json.dumps(card))
    return folder


def save_later(folder):
    """Its weights have moved a little, and it has a further class amid the others."""
    rng, classes = np.random.default_rng(0), [*network.current().classes]
    weights = {
        k: v * rng.normal(1, 0.02, v.shape).astype("f4") for k, v in shipped_weights().items()
    }
    weights["head.weight"] = np.insert(weights["head.weight"], 2, 0, axis=0)
    weights["head.bias"] = np.insert(weights["head.bias"], 2, -20)
    return save_plain(folder, weights, [*classes[:2], "vessel", *classes[2:]])
