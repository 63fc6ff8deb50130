BOOKINGS = {
    "QX71P": {"passenger_id": "P204", "flight": "NV310", "bags": 2},
    "ZR58K": {"passenger_id": "P377", "flight": "NV882", "bags": 4},
    "HB26T": {"passenger_id": "P519", "flight": "NV455", "bags": 3},
}


def tool(reference: str) -> dict:
    if reference not in BOOKINGS:
        raise LookupError(f"unknown booking: {reference}")
    return BOOKINGS[reference]
