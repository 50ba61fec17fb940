"""From whatever holds a table to its column names and its cells. Nothing here is fitted on y."""
