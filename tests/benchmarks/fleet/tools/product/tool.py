def tool(x: float, y: float) -> float:
    return x * y
