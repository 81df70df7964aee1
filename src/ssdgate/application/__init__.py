"""The exchange with an application: its test images, its process, and the rows that it prints."""
