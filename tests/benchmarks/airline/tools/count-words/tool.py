def tool(text: str) -> int:
    return len(text.split())
