PASSENGERS = {
    "P204": {"name": "Ines Moreau", "nationality": "Belgian"},
    "P377": {"name": "Tariq Haddad", "nationality": "Jordanian"},
    "P519": {"name": "Mei Tanaka", "nationality": "Canadian"},
}


def tool(passenger_id: str) -> dict:
    if passenger_id not in PASSENGERS:
        raise LookupError(f"unknown passenger: {passenger_id}")
    return PASSENGERS[passenger_id]
