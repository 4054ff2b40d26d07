"""Reading text eight bytes at a time."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from jitree.kernels.runtime.spans import item_pointer


@intrinsic
def word_at(typing: Any, data: Any, position: Any) -> Any:
    """Load the 8 bytes at any position, aligned or not, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = item_pointer(context, builder, args[0], args[1], types.int64, 8)
        return builder.load(builder.bitcast(pointer, context.get_data_type(types.int64).as_pointer()), align=1)

    return types.int64(data, types.int64), generate
