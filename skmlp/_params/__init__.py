"""The parameters: how each is declared and checked, and what ``"auto"`` makes of it."""
