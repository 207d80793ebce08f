"""Checks what users pass, and turns it into cases or distances."""
