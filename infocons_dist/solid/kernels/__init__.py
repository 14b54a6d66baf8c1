"""The compiled inner loops of the solid search. Importing one compiles it, or loads it from the cache."""
