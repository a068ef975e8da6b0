"""Many tables, from their sources to shards to one stream of batches."""
