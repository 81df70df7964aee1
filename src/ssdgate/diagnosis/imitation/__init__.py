"""Explains an application's answers, by making known mistakes with a model until they agree."""
