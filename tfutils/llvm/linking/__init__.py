"""The program that ships: how a build links it, how to link it again elsewhere, and its size."""
