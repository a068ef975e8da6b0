"""Making a fitted model's intervals hold on rows that it did not train on."""
