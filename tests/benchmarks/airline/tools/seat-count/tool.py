SEATS = {
    "E195": 124,
    "A321": 206,
    "B738": 189,
}


def tool(model: str) -> int:
    if model not in SEATS:
        raise LookupError(f"unknown aircraft: {model}")
    return SEATS[model]
