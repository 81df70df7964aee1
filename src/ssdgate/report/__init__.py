"""The result of a run, and its terminal, JSON, Markdown and HTML forms."""
