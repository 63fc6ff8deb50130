OVEN = {
    "pancakes": 190,
    "tomato soup": 160,
    "risotto": 175,
}


def tool(dish: str) -> int:
    if dish not in OVEN:
        raise LookupError(f"unknown dish: {dish}")
    return OVEN[dish]
