def tool(celsius: float) -> float:
    return celsius * 9 / 5 + 32
