"""Each kind of file, and arrays in memory, as a store of named columns."""
