"""The process and the machine: cores, files and garbage collection."""
