LOADS = {"VAN-22": 1250, "TRK-70": 9400, "CAR-14": 430}


def tool(plate: str) -> int:
    return LOADS[plate]
