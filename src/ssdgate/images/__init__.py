"""Input images: the user's files, generated scenes and Hypothesis strategies."""
