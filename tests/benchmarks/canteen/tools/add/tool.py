def tool(a: float, b: float) -> float:
    return a + b
