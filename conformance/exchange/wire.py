"""The messages of exchange.proto, and how they travel."""

import struct
from collections.abc import Callable

from tools.regen_goldens import schema
from tools.regen_goldens.schema import Message

VERSION = 1
_LENGTH = struct.Struct("<I")


def new(name: str) -> Message:
    return schema.new_message("exchange", f"exchange.{name}")


def frame(message: Message) -> bytes:
    data: bytes = message.SerializeToString()
    return _LENGTH.pack(len(data)) + data


def receive(name: str, read: Callable[[int], bytes]) -> Message | None:
    """The next message, or None at the end. `read` gives fewer bytes only at the end."""
    header = read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(header)
    data = read(length)
    if len(data) < length:
        return None
    message = new(name)
    message.ParseFromString(data)
    return message
