BAYS = {"Leeds": 9, "Bristol": 23, "Dundee": 6}


def tool(depot: str) -> int:
    return BAYS[depot]
