"""Long arrays are worked on a part at a time, which bounds the memory."""

#: Numbers in one array: as many as stay in a processor's cache, and as cost little memory.
IN_CACHE, AT_ONCE = 2**16, 2**20


def chunks(count: int, width: float = 1, most: float = AT_ONCE) -> list[slice]:
    """Runs of rows that are ``width`` wide, each with at most ``most`` numbers or a single row."""
    step = max(int(most // width), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
