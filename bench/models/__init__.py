"""Fetches, exports, fits and quantises the real models of the races and the tests."""
