"""Fitted results as files of arrays and JSON, which every later release must open."""
