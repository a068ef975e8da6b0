"""From a network's quantiles to the answers that a user gets: the steps, and the predictor that runs them."""
