"""Databases as this format first wrote them, which every later release must open and finish."""
