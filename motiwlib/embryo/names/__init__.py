"""From a lineage to Sulston names, by aligning it with the wild type and matching the two trees."""
