LEADS = {
    "Pastry": "Henrik Dahl",
    "Stove": "Amara Obi",
    "Grill": "Yusuf Kaya",
}


def tool(team: str) -> str:
    if team not in LEADS:
        raise LookupError(f"unknown team: {team}")
    return LEADS[team]
