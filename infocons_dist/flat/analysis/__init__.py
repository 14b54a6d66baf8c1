"""What `infocons analyze` reports. The search uses none of it."""
