"""The verb `serve`: a page and a JSON API with which to search, play and label a set of videos."""
