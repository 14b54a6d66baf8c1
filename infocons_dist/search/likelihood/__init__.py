"""The maxima of a user's own log likelihood over a box.

A place is a point in the unit cube of the free parameters, so that their units do not matter. Its height is the log
likelihood there.
"""

from infocons_dist.search.likelihood.function import Maximum as Maximum
