"""What each command does, apart from parsing its arguments and printing its output."""
