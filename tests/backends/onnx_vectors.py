"""Rewrites ONNX's convolution vectors as .npz archives: onnx_vectors.py SOURCE DESTINATION."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

for folder in Path(sys.argv[1]).glob("test_Conv*"):
    graph = onnx.load(folder / "model.onnx").graph
    (node,) = graph.node
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    arrays = {attribute.name: np.array(helper.get_attribute_value(attribute)) for attribute in node.attribute}
    arrays |= zip(("weight", "bias"), (weights[name] for name in node.input[1:]), strict=False)
    for name in ("input", "output"):
        arrays[name] = numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{name}_0.pb"))
    np.savez(Path(sys.argv[2]) / folder.name, **arrays)
