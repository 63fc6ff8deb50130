STAFF = {
    12: {"name": "Olga Brandt", "team": "Pastry", "hours": 32},
    31: {"name": "Samir Naidu", "team": "Stove", "hours": 38},
    45: {"name": "Lucia Ferro", "team": "Grill", "hours": 21},
}


def tool(employee_id: int) -> dict:
    if employee_id not in STAFF:
        raise LookupError(f"unknown employee: {employee_id}")
    return STAFF[employee_id]
