"""Programs and models of any size, in the many shapes whose growth is measured."""
