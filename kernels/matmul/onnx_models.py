"""Encodes the ONNX models that ONNX Runtime is timed on, so that `onnx` is not needed.

The numbers are those of the fields in onnx.proto.
"""

from collections.abc import Sequence

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.suite import BLOCK

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6}  # TensorProto.DataType.
_INTEGER_ATTRIBUTE = 2  # Of AttributeProto.AttributeType.
_EIGHT_BIT_ACTIVATIONS = 4  # MatMulNBits' accuracy_level.


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: bytes | str | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _node(
    operator: str, inputs: Sequence[str], output: str, domain: str = "", **more: int
) -> bytes:
    parts = [*(_field(1, name) for name in inputs), _field(2, output), _field(4, operator)]
    for name, value in more.items():
        parts.append(_field(5, _field(1, name) + _field(3, value) + _field(20, _INTEGER_ATTRIBUTE)))
    return _field(1, b"".join(parts) + _field(7, domain))


def _constant(name: str, array: Array) -> bytes:
    head = b"".join(_field(1, size) for size in array.shape) + _field(2, _TYPES[array.dtype.name])
    return _field(5, head + _field(8, name) + _field(9, array.tobytes()))


def _argument(name: str, dtype: str, *, is_output: bool = False) -> bytes:
    typed = _field(1, name) + _field(2, _field(1, _field(1, _TYPES[dtype])))
    return _field(12 if is_output else 11, typed)


def _model(parts: Sequence[bytes]) -> bytes:
    graph = _field(7, b"".join([*parts, _field(2, "matmul")]))
    operator_sets = _field(8, _field(2, 13)) + _field(8, _field(1, "com.microsoft") + _field(2, 1))
    return b"".join([_field(1, 8), graph, operator_sets])


def integer_product() -> bytes:
    """Return c = a · b, from s8 to s32."""
    arguments = [_argument(name, "int8") for name in "ab"]
    result = _argument("c", "int32", is_output=True)
    return _model([_node("MatMulInteger", ["a", "b"], "c"), *arguments, result])


def four_bit_products(matrices: Sequence[tuple[Array, Array]]) -> bytes:
    """Return c0, c1 and so on: `a` times each matrix, given as its nibbles and its f32 scales."""
    parts = [_argument("a", "float32")]
    for index, (nibbles, scales) in enumerate(matrices):
        inputs, result = ["a", f"b{index}", f"scales{index}"], f"c{index}"
        shape = {"N": len(scales), "K": scales.shape[1] * BLOCK, "block_size": BLOCK}
        form = {"bits": 4, "accuracy_level": _EIGHT_BIT_ACTIVATIONS}
        parts.append(_node("MatMulNBits", inputs, result, "com.microsoft", **shape, **form))
        parts += [_constant(inputs[1], nibbles), _constant(inputs[2], scales)]
        parts.append(_argument(result, "float32", is_output=True))
    return _model(parts)
