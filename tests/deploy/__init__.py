"""Exporting, saving, and living with the rest of the ecosystem."""
