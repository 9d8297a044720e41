"""Helpers that every part of dglab may use. None of them is about domain generalization."""
