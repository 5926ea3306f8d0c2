"""The particle filter of Carranza et al. (2011)."""

from motiwlib.embryo.paper.tracer import Clouds, trace_with_particles

__all__ = ["Clouds", "trace_with_particles"]
