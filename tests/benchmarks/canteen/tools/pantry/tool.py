PANTRY = {
    "flour": 4750,
    "tomatoes": 6300,
    "rice": 2880,
}


def tool(item: str) -> int:
    if item not in PANTRY:
        raise LookupError(f"unknown ingredient: {item}")
    return PANTRY[item]
