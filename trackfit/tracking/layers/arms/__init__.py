"""Straight tracks through two arms of planes, which an object in the gap between the arms may deflect."""
