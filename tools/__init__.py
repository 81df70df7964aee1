"""Scripts that write docs and operator tables. They are not shipped."""
