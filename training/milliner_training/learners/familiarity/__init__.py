"""Learning the tests of whether a picture, a recording or a text is like the examples."""
