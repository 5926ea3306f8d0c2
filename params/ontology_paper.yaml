# The paper's protocol on a simulated screen of 24 plates, with about 150,000 tracks in its hit wells.
notebook: ontology
simulation: {layouts: 8, wells: 384}
