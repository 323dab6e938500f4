"""From files and arrays to hits grouped by event."""
