"""Limits on the time and the size of a network request."""

import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import httpx

from workbench.errors import ToolError
from workbench.runs.scope import Scope
from workbench.workspace.settings.sections import WebSettings

T = TypeVar("T")

HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Workbench)", "Accept-Encoding": "gzip"}


def run_with_timeout(work: Callable[[], T], subject: str, settings: WebSettings, scope: Scope) -> T:
    """Runs `work` in a thread, as socket timeouts cover neither a DNS lookup nor a slow body.

    The caller closes the connection afterwards, which ends a thread that timed out.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    late = f"{subject} timed out after {settings.timeout:g} s (capabilities.web.timeout)."
    deadline = time.monotonic() + settings.timeout
    threading.Thread(target=run, daemon=True).start()
    while not wait([outcome], timeout=0.05).done:
        scope.check()
        if time.monotonic() > deadline:
            raise ToolError(late)
    try:
        return outcome.result()
    except httpx.TimeoutException:
        raise ToolError(late) from None
    except (httpx.HTTPError, httpx.InvalidURL, zlib.error) as error:
        raise ToolError(f"{subject} failed: {str(error) or type(error).__name__}") from error


def read_body(response: httpx.Response, subject: str, limit: int) -> bytes:
    """Decompresses the body itself, because httpx sets no limit on the decompressed size."""
    coding = response.headers.get("content-encoding", "").strip().lower()
    packed = coding in ("gzip", "x-gzip", "deflate")
    if not packed and coding in ("br", "zstd", "compress"):
        raise ToolError(f"{subject} is compressed with {coding}, which was not asked for.")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body, received = bytearray(), 0
    for chunk in response.iter_raw():
        received += len(chunk)
        body += unpacker.decompress(chunk, limit + 1 - len(body)) if packed else chunk
        if max(len(body), received) > limit:
            raise ToolError(
                f"{subject} is over the size limit of {limit:,} bytes (capabilities.web.max_bytes)."
            )
    if packed and received and not unpacker.eof:
        raise ToolError(f"{subject} was cut short. Try again.")
    return bytes(body)
