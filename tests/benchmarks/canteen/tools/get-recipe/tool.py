RECIPES = {
    "pancakes": {"ingredient": "flour", "grams": 250, "chef_id": 12},
    "tomato soup": {"ingredient": "tomatoes", "grams": 900, "chef_id": 31},
    "risotto": {"ingredient": "rice", "grams": 320, "chef_id": 45},
}


def tool(dish: str) -> dict:
    if dish not in RECIPES:
        raise LookupError(f"unknown dish: {dish}")
    return RECIPES[dish]
