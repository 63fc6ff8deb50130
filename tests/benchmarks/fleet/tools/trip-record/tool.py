TRIPS = {
    "T-51": {"driver_id": "D3", "plate": "VAN-22", "distance_km": 140},
    "T-52": {"driver_id": "D8", "plate": "TRK-70", "distance_km": 365},
    "T-53": {"driver_id": "D5", "plate": "CAR-14", "distance_km": 58},
}


def tool(trip_id: str) -> dict:
    return TRIPS[trip_id]
