"""Markdown, printed a row at a time."""


def row(*cells):
    print(
        "|",
        " | ".join(f"{it:.2f}" if isinstance(it, float) else str(it) for it in cells),
        "|",
        flush=True,
    )


def head(*titles):
    row(*titles)
    row(*["---"] * len(titles))
