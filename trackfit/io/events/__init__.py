"""From a store's columns to events of hits: named, cleaned and grouped, all at once or in chunks."""
