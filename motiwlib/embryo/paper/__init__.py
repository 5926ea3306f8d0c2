"""The particle filter of Carranza et al. (2011)."""

from motiwlib.embryo.paper.tracer import trace_with_particles

__all__ = ["trace_with_particles"]
