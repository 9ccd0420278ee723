"""Readers of the packages that the tables are generated from."""
