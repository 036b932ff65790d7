"""How a model of fixed-length clips hears a recording of any length, in either engine."""
