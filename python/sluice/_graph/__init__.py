"""Writes graphs as text. Every front end translates into these calls."""
