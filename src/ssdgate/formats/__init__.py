"""Identifies model files and reads their graphs without running them; also edits them."""
