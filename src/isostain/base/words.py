"""Moving an RGB pixel as one 32-bit word, for Numba kernels. The caller keeps the fourth byte inside the array."""

from typing import Any

import numba
from numba.extending import intrinsic


def _word_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(numba.uint32).as_pointer())


@intrinsic
def load_word(_: Any, data: Any, at: Any) -> Any:
    """The four bytes from any position, as one word."""
    return numba.uint32(data, at), lambda *call: call[1].load(_word_at(*call), align=1)


@intrinsic
def store_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    def write(*call: Any) -> None:
        call[1].store(call[3][2], _word_at(*call), align=1)

    return numba.void(data, at, numba.uint32), write
