"""An image as the search by appearance sees it."""
