"""Pictures to feed: the user's files, generated scenes and Hypothesis strategies."""
