"""An ONNX graph in the making. Only this module imports the onnx package."""

from collections import Counter
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from jitree import __version__
from jitree.data.limits import examples

_ML = "ai.onnx.ml"
_DOMAINS = {"LabelEncoder": _ML, "TreeEnsemble": _ML}
_OPSETS, _IR_VERSION = {"": 21, _ML: 5}, 10  # those of ONNX 1.16, the first with TreeEnsemble
_ROWS = "N"


class Graph:
    """Inner values get names that none of the user's columns has."""

    def __init__(self, input_names: list[str]) -> None:
        counts = Counter([*input_names, "prediction", "probabilities", ""])
        if clashes := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"An ONNX input cannot be named {examples(clashes)}: it is empty or taken. Rename it.")
        self._taken = set(counts)
        self.nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []

    def _fresh_name(self) -> str:
        name = f"v{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, values: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(values, self._fresh_name()))
        return self._constants[-1].name

    def input(self, name: str, dtype: np.dtype, width: int) -> str:
        self._inputs.append(_described(name, dtype, width))
        return name

    def output(self, name: str, value: str, dtype: np.dtype, *width: int) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_described(name, dtype, *width))

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Apply an operator to named values and constants, and name its result."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        attributes = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
        self.nodes.append(
            helper.make_node(operator, names, [self._fresh_name()], domain=_DOMAINS.get(operator), **attributes)
        )
        return self.nodes[-1].output[0]

    def indices(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.INT32)

    def doubles(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.DOUBLE)

    def columns(self, matrix: str, width: int) -> list[str]:
        names = [self._fresh_name() for _ in range(width)]
        self.nodes.append(helper.make_node("Split", [matrix], names, axis=1, num_outputs=width))
        return names

    def model(self, name: str) -> ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="jitree",
            producer_version=__version__,
        )


def _described(name: str, dtype: np.dtype, *width: int) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [_ROWS, *width])
