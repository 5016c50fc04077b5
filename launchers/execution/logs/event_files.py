"""Reads the scalars of a TensorBoard event file.

TensorBoard's own reader need not be installed where replab is, imports TensorFlow if it can, and is far slower.
A file is a row of records, each with an `Event` in Protocol Buffers' wire format.
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from replab.launchers.execution.logs.sources import LogFile

#: A record is its length, a checksum, its content and another checksum.
RECORD_HEAD, CHECKSUM_BYTES = struct.Struct("<Q4x"), 4
# The numbers of the fields that are read, for each kind of message.
EVENT_STEP, EVENT_SUMMARY, EVENT_SESSION_LOG = 2, 5, 7
SESSION_STATUS, SESSION_STARTS = 1, 1
VALUE_TAG, VALUE_SIMPLE, VALUE_TENSOR, VALUE_METADATA = 1, 2, 8, 9
METADATA_PLUGIN, PLUGIN_NAME = 1, 1
TENSOR_TYPE, TENSOR_CONTENT = 1, 4
#: For the types float and double: the format of a value, and the field that lists the values.
TENSOR_TYPES = {1: ("<f", 5), 2: ("<d", 6)}
# The wire types.
VARINT, LENGTH_FIRST, FIXED_BYTES = 0, 2, {1: 8, 5: 4}


@dataclass
class EventFile:
    #: Each scalar's tag, step and value, in the order written.
    scalars: list[tuple[str, int, float]] = field(default_factory=list)
    #: From this step on, what earlier files hold is void.
    purge_step: int | None = None
    has_hparams: bool = False


def read_events(file: LogFile) -> EventFile:
    events, scalar_tags = EventFile(), set[bytes]()
    try:
        for record in _records(file):
            _add_event(events, dict(_fields(record)), scalar_tags)
    except (LookupError, TypeError, struct.error):
        file.warn_of_damage("it holds something that is no event")
    return events


def _records(file: LogFile) -> Iterator[bytes]:
    """A last record that was cut short is left out."""
    with file.path.open("rb") as stream:
        left = stream.seek(0, os.SEEK_END) - stream.seek(file.start)
        while left >= RECORD_HEAD.size:
            [length] = RECORD_HEAD.unpack(stream.read(RECORD_HEAD.size))
            left -= RECORD_HEAD.size + length + CHECKSUM_BYTES
            if left >= 0:
                yield stream.read(length + CHECKSUM_BYTES)[:length]


def _add_event(events: EventFile, event: dict[int, Any], scalar_tags: set[bytes]) -> None:
    step = event.get(EVENT_STEP, 0)
    if step >= 2**63:  # A negative number, in two's complement.
        step -= 2**64
    if EVENT_SESSION_LOG in event and _field(event[EVENT_SESSION_LOG], SESSION_STATUS) == SESSION_STARTS:
        events.purge_step = step
    for _, message in _fields(event.get(EVENT_SUMMARY, b"")):
        value = dict(_fields(message))
        tag = value.get(VALUE_TAG, b"")
        if VALUE_METADATA in value:  # Only a tag's first value has to say what it is.
            plugin = _field(_field(value[VALUE_METADATA], METADATA_PLUGIN), PLUGIN_NAME)
            events.has_hparams |= plugin == b"hparams"
            if plugin == b"scalars":
                scalar_tags.add(tag)
        if VALUE_SIMPLE in value:
            [number] = struct.unpack("<f", value[VALUE_SIMPLE])
        elif tag in scalar_tags and (tensor := dict(_fields(value[VALUE_TENSOR])))[TENSOR_TYPE] in TENSOR_TYPES:
            form, listed = TENSOR_TYPES[tensor[TENSOR_TYPE]]
            [number] = struct.unpack(form, tensor.get(TENSOR_CONTENT) or tensor[listed])
        else:
            continue
        events.scalars.append((tag.decode(errors="replace"), step, number))


def _field(message: bytes, number: int) -> Any:
    return dict(_fields(message)).get(number, b"")


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, with an integer or with its bytes."""
    place = 0
    while place < len(message):
        key, place = _varint(message, place)
        number, wire_type = key >> 3, key & 7
        if wire_type == VARINT:
            integer, place = _varint(message, place)
            yield number, integer
            continue
        if wire_type == LENGTH_FIRST:
            length, place = _varint(message, place)
        else:
            length = FIXED_BYTES[wire_type]
        yield number, message[place : place + length]
        place += length


def _varint(message: bytes, place: int) -> tuple[int, int]:
    """The integer that starts at this place, and the place after it. A byte holds seven bits, the lowest first."""
    integer, shift = 0, 0
    while (byte := message[place]) >= 0x80:
        integer |= (byte - 0x80) << shift
        place, shift = place + 1, shift + 7
    return integer | byte << shift, place + 1
