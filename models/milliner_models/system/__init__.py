"""The process and the machine: cores, files, memory and garbage collection."""
