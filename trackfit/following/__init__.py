"""The follower of curves in space, which the search for shapes and the finder in gas share."""
