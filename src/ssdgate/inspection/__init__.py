"""What can be said of a file without running it, for users who never got a working export."""
