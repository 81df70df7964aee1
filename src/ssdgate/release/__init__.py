"""Opens a release: finds its files, infers how to use each model, and chooses the reference."""
