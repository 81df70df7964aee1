"""From a request to a verdict: what each command does, apart from its arguments and output."""
