WAGES = {
    "Pastry": 18,
    "Stove": 23,
    "Grill": 26,
}


def tool(team: str) -> int:
    if team not in WAGES:
        raise LookupError(f"unknown team: {team}")
    return WAGES[team]
