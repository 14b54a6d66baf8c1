"""The search that every model family shares. It knows neither images nor Ray."""
