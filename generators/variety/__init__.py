"""Healthy releases that vary as real training does, and the properties that must hold for them."""
