"""Plumbing that every tier may use. None of it is about domain generalization."""
