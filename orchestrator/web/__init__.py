"""The HTTP API that `serve` offers. docs/http.md describes it."""
