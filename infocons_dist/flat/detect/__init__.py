"""The search of one scene."""
