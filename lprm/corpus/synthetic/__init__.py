"""Random tables to pretrain on."""
