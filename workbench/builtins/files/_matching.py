"""The other end of matcher.py. A script that needs only the standard library."""

import io
import json
import re
import signal
import sys

WIDTH = 500


def serve(seconds: int) -> None:
    # Ends this process even if its parent is no longer there to do it.
    signal.alarm(seconds)
    source, ignore_case, most = json.loads(sys.stdin.readline())
    try:
        pattern = re.compile(source, re.IGNORECASE if ignore_case else 0)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        _send(str(error))
        return
    _send(None)
    for request in sys.stdin:
        found = []
        for number, ended in enumerate(io.StringIO(json.loads(request), newline=None), 1):
            if match := pattern.search(line := ended.removesuffix("\n")):
                found.append((number, _around(line, match.start())))
                if len(found) == most:
                    break
        _send(found)


def _around(line: str, position: int) -> str:
    start = max(0, min(position - WIDTH // 5, len(line) - WIDTH))
    end = start + WIDTH
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


def _send(reply: object) -> None:
    sys.stdout.write(json.dumps(reply) + "\n")
    sys.stdout.flush()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
