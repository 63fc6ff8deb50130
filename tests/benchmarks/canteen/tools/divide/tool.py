def tool(dividend: float, divisor: float) -> float:
    return dividend / divisor
