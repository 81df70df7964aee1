"""Static readers: what a file is and how it is wired, without running it."""
