"""Models made elsewhere -> descriptions or store versions."""
