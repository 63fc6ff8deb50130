FLIGHTS = {
    "NV310": {"destination": "KEF", "aircraft": "E195", "minutes": 185},
    "NV882": {"destination": "TLL", "aircraft": "A321", "minutes": 140},
    "NV455": {"destination": "FNC", "aircraft": "B738", "minutes": 235},
}


def tool(flight: str) -> dict:
    if flight not in FLIGHTS:
        raise LookupError(f"unknown flight: {flight}")
    return FLIGHTS[flight]
