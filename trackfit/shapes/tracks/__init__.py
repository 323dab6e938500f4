"""The search for shapes in clouds that are made of tracks, along which points follow each other closely."""
