FEES = {
    "NV310": 35,
    "NV882": 28,
    "NV455": 47,
}


def tool(flight: str) -> int:
    if flight not in FEES:
        raise LookupError(f"unknown flight: {flight}")
    return FEES[flight]
