"""The grower that all tree learners share, and the parts that their splitters share."""
