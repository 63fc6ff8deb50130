RATES = {"VAN-22": 31, "TRK-70": 74, "CAR-14": 18}


def tool(plate: str) -> int:
    return RATES[plate]
