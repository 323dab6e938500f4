"""Centres and neighbourhoods, from which prototypes are proposed."""
