"""Files in and out: hits from ROOT, text and memory; results to ROOT, CSV and Parquet."""
