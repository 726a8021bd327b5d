"""The build runner: modules built plainly and under policies, on this machine or a cluster."""
