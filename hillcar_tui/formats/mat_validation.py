"""Validates a .mat file before SciPy reads it. SciPy has no size limit, and can crash on corruption."""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from hillcar_tui.formats.filesystem import MAX_FILE_BYTES, check_unpacked_size

HEADER_SIZE = 128
TAG_SIZE = 8
SMALL_TAG_SIZE = 4
ELEMENT_ALIGNMENT = 8
BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
"""Maps the last two bytes of the header to the byte order prefix for `struct`."""

PRIMITIVE_TYPES = {*range(1, 8), 9, 12, 13, 16, 17, 18}
"""The element type codes for numbers and text."""
MATRIX_TYPE = 14
COMPRESSED_TYPE = 15

SPARSE_CLASS = 5
OPAQUE_CLASS = 17
SUBELEMENT_COUNTS = dict.fromkeys(range(4, 16), 4) | {SPARSE_CLASS: 6}
"""The subelement count of a real matrix, for each matrix class that holds no nested matrices."""
COMPLEX_FLAG = 0x800


def validate_mat_file(path: Path, data: bytes) -> None:
    """Raise ValueError, `struct.error` or `zlib.error` if `data` is corrupt, and BadInput if oversized."""
    byte_order = BYTE_ORDERS.get(data[HEADER_SIZE - 2 : HEADER_SIZE])
    if byte_order is None:  # SciPy parses version 4 in Python, which cannot crash.
        return
    unpacked_size = 0
    for element_type, payload in _iterate_elements(memoryview(data)[HEADER_SIZE:], byte_order):
        if element_type == COMPRESSED_TYPE:  # The zlib checksum detects corruption of the contents.
            unpacked_size += len(zlib.decompressobj().decompress(payload, MAX_FILE_BYTES + 1))
            check_unpacked_size(path, unpacked_size)
        elif not _is_valid_element(element_type, payload, byte_order):
            raise ValueError(f"an element of type {element_type} is corrupt")


def _iterate_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type code and the payload of each element in `data`."""
    offset = 0
    while offset + TAG_SIZE <= len(data):
        element_type, payload_size = struct.unpack_from(byte_order + "II", data, offset)
        payload_start = offset + TAG_SIZE
        if element_type >> 16:  # A small element packs its size and type into the first four bytes.
            payload_size = element_type >> 16
            element_type &= 0xFFFF
            payload_start = offset + SMALL_TAG_SIZE
        payload_end = payload_start + payload_size
        yield element_type, data[payload_start:payload_end]
        padding = 0 if element_type == COMPRESSED_TYPE else (offset - payload_end) % ELEMENT_ALIGNMENT
        offset = payload_end + padding


def _is_valid_element(element_type: int, payload: memoryview, byte_order: str) -> bool:
    if element_type != MATRIX_TYPE:
        return element_type in PRIMITIVE_TYPES
    if not payload:
        return True

    subelements = list(_iterate_elements(payload, byte_order))
    _, flags_payload = subelements[0]
    (flags,) = struct.unpack_from(byte_order + "I", flags_payload)
    matrix_class = flags & 0xFF
    _, shape_payload = subelements[1]
    shape = [length for (length,) in struct.iter_unpack(byte_order + "I", shape_payload)]
    if matrix_class not in (SPARSE_CLASS, OPAQUE_CLASS) and math.prod(shape) > len(payload):
        return False
    if matrix_class not in SUBELEMENT_COUNTS:
        return all(_is_valid_element(*subelement, byte_order) for subelement in subelements)

    expected_count = SUBELEMENT_COUNTS[matrix_class]
    if flags & COMPLEX_FLAG:
        expected_count += 1  # The imaginary part is one more subelement.
    subelement_types = {subelement_type for subelement_type, _ in subelements}
    return len(subelements) == expected_count and subelement_types <= PRIMITIVE_TYPES
