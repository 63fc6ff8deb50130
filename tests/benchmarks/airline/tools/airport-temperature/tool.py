DEGREES = {
    "KEF": 6,
    "TLL": 13,
    "FNC": 24,
}


def tool(code: str) -> int:
    if code not in DEGREES:
        raise LookupError(f"unknown airport: {code}")
    return DEGREES[code]
