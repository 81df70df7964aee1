"""Whether a file fits a runtime, a compiler or a converter config, decided without running any."""
