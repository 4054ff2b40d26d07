"""A builder for an ONNX graph. This is the only module that needs the onnx package at run time."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from jitree import __version__
from jitree.data.limits import examples

_ML_DOMAIN = "ai.onnx.ml"
_DOMAINS = {"LabelEncoder": _ML_DOMAIN, "TreeEnsemble": _ML_DOMAIN}  # All other operators are in the default domain.

# These are the versions of ONNX 1.16, the first release that has `TreeEnsemble`.
_OPSETS = {"": 21, _ML_DOMAIN: 5}
_IR_VERSION = 10

_ROWS_DIMENSION = "N"


class Graph:
    """A graph under construction. A tensor is referred to by its name, and inner tensors get names no input has."""

    def __init__(self, input_names: list[str]) -> None:
        counts = Counter([*input_names, "prediction", "probabilities", ""])
        clashes = [name for name, count in counts.items() if count > 1]
        if clashes:
            raise ValueError(f"An ONNX input cannot be named {examples(clashes)}: it is empty or taken. Rename it.")
        self._taken = set(counts)
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []
        self._shared: dict[Hashable, str] = {}

    def _fresh_name(self) -> str:
        name = f"v{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, values: np.ndarray) -> str:
        name = self._fresh_name()
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def input(self, name: str, dtype: np.dtype, width: int) -> str:
        """Declare an input shaped (rows, width)."""
        self._inputs.append(_tensor_info(name, dtype, width))
        return name

    def output(self, name: str, tensor: str, dtype: np.dtype, *width: int) -> None:
        """Declare a tensor to be an output, shaped (rows,) or (rows, width)."""
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_tensor_info(name, dtype, *width))

    def add(self, operator: str, *operands: str | np.ndarray, **attributes: Any) -> str:
        """Apply an operator to named tensors and to arrays, which become constants. Return the result's name."""
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        result = self._fresh_name()
        self._nodes.append(helper.make_node(operator, names, [result], domain=_DOMAINS.get(operator), **attributes))
        return result

    def once(self, key: Hashable, write: Callable[[], str]) -> str:
        """Return the tensor that `write` adds, calling it only the first time that this key is asked for."""
        if key not in self._shared:
            self._shared[key] = write()
        return self._shared[key]

    def as_indices(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.INT32)

    def as_doubles(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def columns(self, matrix: str, width: int) -> list[str]:
        """Split a matrix into its columns, each shaped (rows, 1)."""
        names = [self._fresh_name() for _ in range(width)]
        self._nodes.append(helper.make_node("Split", [matrix], names, axis=1, num_outputs=width))
        return names

    def distinct(self, tensor: str) -> tuple[str, str]:
        """Return a tensor's distinct values, and where each of its elements is among those. Both are flat."""
        values = self._fresh_name()
        places = self._fresh_name()
        self._nodes.append(helper.make_node("Unique", [tensor], [values, self._fresh_name(), places]))
        return values, places

    def loop(self, n_steps: str, texts: list[str], step: Callable[..., list[str]]) -> list[str]:
        """Return what so many steps make of these flat tensors of strings. `step` adds one step's operators."""
        count, goes_on, *before = (self._fresh_name() for _ in range(2 + len(texts)))
        outer_nodes = self._nodes
        self._nodes = []
        still_goes_on = self.add("Identity", goes_on)
        after = step(*before)
        info = helper.make_tensor_value_info
        inputs = [info(count, TensorProto.INT64, []), info(goes_on, TensorProto.BOOL, [])]
        inputs += [info(name, TensorProto.STRING, [None]) for name in before]
        outputs = [info(still_goes_on, TensorProto.BOOL, [])]
        outputs += [info(name, TensorProto.STRING, [None]) for name in after]
        body = helper.make_graph(self._nodes, self._fresh_name(), inputs, outputs)
        self._nodes = outer_nodes

        operands = [self.add("Cast", n_steps, to=TensorProto.INT64), self.constant(np.array(True)), *texts]
        results = [self._fresh_name() for _ in texts]
        self._nodes.append(helper.make_node("Loop", operands, results, body=body))
        return results

    def to_model(self, name: str) -> ModelProto:
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="jitree",
            producer_version=__version__,
        )


def _tensor_info(name: str, dtype: np.dtype, *width: int) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), [_ROWS_DIMENSION, *width])
