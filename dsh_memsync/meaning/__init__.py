"""Search by meaning, with a local embedding model. Imported only while `search.model` is set."""
