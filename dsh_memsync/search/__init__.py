"""Ranked search, recall and similarity, from a cache that follows the folder."""
