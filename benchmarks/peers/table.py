"""Prints a Markdown table, a row at a time."""


def print_row(*cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_head(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))
