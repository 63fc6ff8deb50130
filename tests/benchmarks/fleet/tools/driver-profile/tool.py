DRIVERS = {
    "D3": {"name": "Mira Holt", "depot": "Leeds"},
    "D8": {"name": "Omar Sand", "depot": "Bristol"},
    "D5": {"name": "Ines Brook", "depot": "Dundee"},
}


def tool(driver_id: str) -> dict:
    return DRIVERS[driver_id]
