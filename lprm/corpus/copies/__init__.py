"""Finding copies of held-out tables among the tables to train on."""
