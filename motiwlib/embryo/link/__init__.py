"""From candidate nuclei to a lineage: the embryo's cost model, on the engine in `motiwlib.linking`."""
