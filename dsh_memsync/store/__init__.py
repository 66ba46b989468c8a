"""The memory folder: its files, their formats, and what each role may do with them."""
