"""Decompression of request bodies, and Zstandard, which the standard library includes only from Python 3.14."""

import sys
import threading
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from conversations.exceptions import InputTooLargeError, InvalidInputError, build_body_size_error

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["UnsupportedMediaTypeError", "compress_bytes", "decompress_body", "zstd"]

# A body may concatenate streams. Millions of empty streams would take minutes without exceeding any size limit.
MAX_STREAMS = 16
_DECOMPRESSOR_FACTORIES: dict[str, Callable[[], Any]] = {
    "gzip": partial(zlib.decompressobj, zlib.MAX_WBITS | 16),
    "deflate": zlib.decompressobj,
    "zstd": zstd.ZstdDecompressor,
}


class _ThreadLocalCompressor(threading.local):
    """One reusable compressor per thread, because creating one takes as long as compressing a trace."""

    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor()


_thread_local = _ThreadLocalCompressor()


def compress_bytes(content: bytes) -> bytes:
    return _thread_local.compressor.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)


class UnsupportedMediaTypeError(InvalidInputError):
    status = 415


def decompress_body(body: bytes, encoding: str, limit: int) -> bytes:
    """Decompress `body` according to its Content-Encoding, producing at most `limit` + 1 bytes before failing."""
    encoding = encoding.strip().lower()
    if not body or encoding in ("", "identity"):
        return body
    if encoding not in _DECOMPRESSOR_FACTORIES:
        raise UnsupportedMediaTypeError(f"the Content-Encoding must be {', '.join(_DECOMPRESSOR_FACTORIES)} or none")
    decompressed = b""
    for _ in range(MAX_STREAMS):
        decompressor = _DECOMPRESSOR_FACTORIES[encoding]()
        try:
            decompressed += decompressor.decompress(body, limit + 1 - len(decompressed))
        except (zlib.error, zstd.ZstdError):
            raise InvalidInputError("the body is not compressed as its Content-Encoding says") from None
        if len(decompressed) > limit:
            raise build_body_size_error(limit, " once inflated")
        if not decompressor.eof:
            raise InvalidInputError("the compressed body is cut short")
        if not (body := decompressor.unused_data):
            return decompressed
    raise InputTooLargeError(f"the body holds more than {MAX_STREAMS} compressed streams; compress it as one")
