"""The Flask application's routes: a module for each protocol, each with a `blueprint`."""
