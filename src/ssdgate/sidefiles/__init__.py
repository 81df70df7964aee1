"""The files that go with a model: labels, configs and annotations."""
